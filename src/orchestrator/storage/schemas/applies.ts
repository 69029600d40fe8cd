import * as z from "zod";
import { problem, strings } from "./values.ts";

// An apply may span several runs, so it is stored as a record of its own and rewritten at each step.

/** A merge train's scratch worktree, the folder in it where checks run, and the tree that has passed so far. */
const train = z.object({
  commonDirectory: z.string(),
  path: z.string(),
  folder: z.string(),
  tree: z.string(),
});

export type TrainPlan = z.infer<typeof train>;

/** One handoff in an apply. `api/handoff-schemas.ts` describes the fields that clients also see. */
const step = z.object({
  run: z.string(),
  key: z.string(),
  title: z.string(),
  revision: z.int(),
  files: strings.optional(),
  state: z.enum(["waiting", "checking", "passed", "conflict", "failed"]),
  conflicts: strings,
  isWithOthers: z.boolean().optional(),
  reason: z.string().optional(),
  logPath: z.string().optional(),
});

const common = z.object({
  id: z.string(),
  startedAt: z.number(),
  source: z.string(),
  branch: z.string().optional(),
  check: z.string().optional(),
  steps: z.array(step),
  files: strings,
  error: problem.optional(),
  updatedAt: z.number().optional(),
  markers: z.boolean(),
  /** The commit that the checkout was on when its files were changed. */
  head: z.string().optional(),
  /** The paths that the file transaction covers: `files` as raw bytes, and any folders that those files replace. */
  names: strings,
  /** The indexes of the steps whose handoff has nothing left to apply. */
  completed: z.array(z.int()),
});

export const applyRecord = z.discriminatedUnion("state", [
  // The record has a `train` until the checks have finished and the scratch worktree is removed.
  common.extend({ state: z.literal("checking"), train: train.optional() }),
  // The train was interrupted so long ago that it waits for the user.
  common.extend({ state: z.literal("paused"), train: train.optional() }),
  common.extend({ state: z.literal("cancelling"), train: train.optional() }),
  common.extend({ state: z.literal(["writing", "applied"]) }),
  common.extend({ state: z.literal("refused"), error: problem }),
  // A `kept` apply stays in the checkout, and Undo skips it. `undoneBy` is the id of the undo request.
  common.extend({ state: z.literal(["undoing", "undone", "kept"]), undoneBy: z.string() }),
]);

export type ApplyRecord = z.infer<typeof applyRecord>;
