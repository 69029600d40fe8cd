import * as z from "zod";
import { applyView } from "../../../api/handoff-schemas.ts";
import { problem } from "../../../api/params.ts";

// An apply may span several runs, so it is stored as a record of its own and rewritten at each step.

/** A train's scratch worktree, the folder of that in which checks run, and the tree that has passed so far. */
export const train = z.object({
  commonDirectory: z.string(),
  path: z.string(),
  folder: z.string(),
  tree: z.string(),
});

export type TrainPlan = z.infer<typeof train>;

const common = applyView.omit({ state: true }).extend({
  updatedAt: z.number().optional(),
  markers: z.boolean(),
  /** The commit that the checkout was on when its files were changed. */
  head: z.string().optional(),
  /** What its file transaction covers: `files`, byte for byte, and any folders that they displace. */
  names: z.array(z.string()),
  /** The steps, by index, that leave nothing of their handoff to apply. */
  completed: z.array(z.int()),
});

export const applyRecord = z.discriminatedUnion("state", [
  // It has a `train` until its checks are over and the scratch worktree is gone.
  common.extend({ state: z.literal("checking"), train: train.optional() }),
  // It has lain interrupted for so long that it waits for the user.
  common.extend({ state: z.literal("paused"), train: train.optional() }),
  common.extend({ state: z.literal("cancelling"), train: train.optional() }),
  common.extend({ state: z.literal(["writing", "applied"]) }),
  common.extend({ state: z.literal("refused"), error: problem }),
  // One that is `kept` stays in the checkout, and Undo passes over it. `undoneBy` is the request that decided that.
  common.extend({ state: z.literal(["undoing", "undone", "kept"]), undoneBy: z.string() }),
]);

export type ApplyRecord = z.infer<typeof applyRecord>;
