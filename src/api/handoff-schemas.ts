import * as z from "zod";
import { problem } from "./params.ts";

// These are separate from `handoffs.ts`, so that a client which only shows handoffs does not have to load zod.

export const objectId = z.string().regex(/^[0-9a-f]{40,64}$/);

export const reviewComment = z.object({
  id: z.string(),
  path: z.string(),
  /** The version of the file that the line numbers refer to. The first line is 1. */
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
  /** If this is set, only these files of the handoff are applied. */
  files: z.array(z.string()).optional(),
  state: z.enum(["waiting", "checking", "passed", "conflict", "failed"]),
  conflicts: z.array(z.string()),
  /** The step conflicts with an earlier step, and not with the checkout. */
  isWithOthers: z.boolean().optional(),
  /** Why the step's check failed, or why a part of the handoff was not applied. */
  reason: z.string().optional(),
  /** The output of the step's check, or of the set-up before the check. */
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
  /** The files that the apply changes in the checkout. */
  files: z.array(z.string()),
  error: problem.optional(),
});
export type ApplyView = z.infer<typeof applyView>;
