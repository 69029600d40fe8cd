import * as z from "zod";
import { problem } from "./params.ts";

// Apart from `handoffs.ts`, so that a client which only shows handoffs need not load zod.

export const objectId = z.string().regex(/^[0-9a-f]{40,64}$/);

export const reviewComment = z.object({
  id: z.string(),
  path: z.string(),
  /** The version of the file that the lines are counted in, from 1. */
  object: objectId,
  side: z.enum(["before", "after"]),
  line: z.int().min(1),
  endLine: z.int().min(1),
  quote: z.string().max(2000),
  text: z.string().max(50_000),
});
export type ReviewComment = z.infer<typeof reviewComment>;

/** One handoff in an apply. */
const applyStep = z.object({
  run: z.string(),
  key: z.string(),
  title: z.string(),
  revision: z.int(),
  /** Only these of its files. */
  files: z.array(z.string()).optional(),
  state: z.enum(["waiting", "checking", "passed", "conflict", "failed"]),
  conflicts: z.array(z.string()),
  /** Its conflict is with an earlier step, and not with the checkout. */
  isWithOthers: z.boolean().optional(),
  /** Why its check failed, or why a part of it was not applied. */
  reason: z.string().optional(),
  /** The output of its check, or of the set-up before it. */
  logPath: z.string().optional(),
});
export type ApplyStep = z.infer<typeof applyStep>;

/** With a `check`, an apply is a merge train. */
export const applyView = z.object({
  id: z.string(),
  state: z.enum([
    "checking",
    "paused",
    "cancelling",
    "writing",
    "applied",
    "refused",
    "undoing",
    "undone",
    "kept",
  ]),
  startedAt: z.number(),
  /** The checkout, and its branch unless its `HEAD` is detached. */
  source: z.string(),
  branch: z.string().optional(),
  check: z.string().optional(),
  steps: z.array(applyStep),
  /** What it changes in the checkout. */
  files: z.array(z.string()),
  error: problem.optional(),
});
export type ApplyView = z.infer<typeof applyView>;
