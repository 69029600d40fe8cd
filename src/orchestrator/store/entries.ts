import * as z from "zod";
import { applyView, reviewComment } from "../../protocol/handoffs.ts";
import { backendNames, childDefaults, type Json, problem, processIdentity } from "../../protocol/params.ts";
import { pauseCauses } from "../../protocol/runs.ts";

// The journal's format. People's stores hold these entries, so a change here needs a new schema version.

const json = z.custom<Json>();
const usage = z.object({ tokens: z.number(), costUsd: z.number() });

/** Everything that was decided when the run started, so that any later host goes on in the same way. */
const runSpec = z.object({
  name: z.string(),
  script: z.string(),
  scriptPath: z.string().optional(),
  args: z.record(z.string(), json),
  cwd: z.string(),
  defaults: childDefaults,
  concurrency: z.int(),
  maxChildren: z.int(),
  timeoutMs: z.int().optional(),
  trusted: z.boolean(),
  pi: z.string(),
  agentDirectory: z.string(),
  /** Of the script's `Math.random`. */
  seed: z.int(),
  retryOf: z.string().optional(),
});
export type RunSpec = z.infer<typeof runSpec>;

/** An agent as it stood when the child was admitted. A resumed child keeps it, whatever the file says by then. */
const agentProfile = z.object({
  name: z.string(),
  systemPrompt: z.object({ mode: z.enum(["replace", "append"]), text: z.string() }),
  tools: z.array(z.string()).optional(),
  excludeTools: z.array(z.string()),
  thinking: z.string().optional(),
  inheritProjectContext: z.boolean(),
  inheritSkills: z.boolean(),
  extensions: z.array(z.string()).optional(),
});
export type AgentProfile = z.infer<typeof agentProfile>;

/** Our record of owning a worktree, written before it is made. */
const worktreePlan = z.object({
  /** The checkout that it comes from, and that checkout's common git directory. */
  source: z.string(),
  commonDirectory: z.string(),
  path: z.string(),
  branch: z.string(),
  base: z.string(),
  isSnapshot: z.boolean(),
});
export type WorktreePlan = z.infer<typeof worktreePlan>;

/** What a script receives for a child. */
const childResult = z.object({
  key: z.string(),
  ok: z.boolean(),
  agent: z.string(),
  runId: z.string(),
  output: z.string(),
  error: z.string().optional(),
  artifactPaths: z.array(z.string()),
  resumability: z.object({ state: z.string() }),
  handoff: z
    .object({ state: z.string(), patchPath: z.string().optional(), worktreePath: z.string() })
    .optional(),
});
export type ChildResult = z.infer<typeof childResult>;

const childPlan = z.object({
  key: z.string(),
  id: z.string(),
  /** A digest of the params that decide what the child does. Retry compares it. */
  fingerprint: z.string(),
  label: z.string().optional(),
  task: z.string(),
  agent: agentProfile,
  model: z.string().optional(),
  cwd: z.string(),
  trusted: z.boolean(),
  backend: z.enum(backendNames),
  interactive: z.boolean(),
  worktree: worktreePlan.optional(),
  /** Set when a retry reuses the child of an earlier run, as it stood after that brief. */
  reused: z.object({ run: z.string(), brief: z.int(), order: z.int(), result: childResult }).optional(),
});
export type ChildPlan = z.infer<typeof childPlan>;

const scriptOutcome = z.discriminatedUnion("type", [
  z.object({ type: z.literal("result"), result: childResult, brief: z.int() }),
  z.object({ type: z.literal("refusal"), call: z.int(), problem }),
]);
export type ScriptOutcome = z.infer<typeof scriptOutcome>;

const scriptLog = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("emit"), value: json }),
  z.object({ kind: z.literal("console"), level: z.string(), text: z.string() }),
]);

const runEnding = z.discriminatedUnion("state", [
  z.object({ state: z.literal("complete"), result: json }),
  z.object({ state: z.literal("failed"), problem }),
  z.object({ state: z.literal("stopped") }),
]);
export type RunEnding = z.infer<typeof runEnding>;

const childOutcome = z.discriminatedUnion("state", [
  z.object({ state: z.literal("complete"), output: z.string() }),
  z.object({ state: z.literal(["failed", "stopped"]), error: z.string() }),
]);
export type ChildOutcome = z.infer<typeof childOutcome>;

const pause = z.object({
  cause: z.enum(pauseCauses),
  message: z.string(),
});
export type Pause = z.infer<typeof pause>;

/** An attempt that died with its work unfinished. */
const loss = z.object({
  reason: z.string(),
  /** How many resumes in a row there will have been, with the next, since the child last made progress. */
  resumes: z.int(),
  /** What the next attempt is told instead of the brief, if the turn was cut. */
  notice: z.string().optional(),
});
export type Loss = z.infer<typeof loss>;

const capture = z.object({
  /** The commit that the patch applies to, and its tree. */
  base: z.string(),
  baseTree: z.string(),
  commit: z.string(),
  tree: z.string(),
  /** The worktree's own `HEAD`. */
  head: z.string(),
  patchPath: z.string(),
  changes: z.object({ files: z.int(), added: z.int(), removed: z.int() }),
  /** Repositories inside the worktree that hold work of their own, and submodules that point elsewhere. */
  nested: z.array(z.string()),
  submodules: z.array(z.string()),
  /** Some of the new files that only the person's own ignore rules keep out. */
  leftOut: z.array(z.string()),
  /** Files in which a conflict that was sent back is still marked. */
  marked: z.array(z.string()),
});
export type Capture = z.infer<typeof capture>;

/** Until it is `ready`, whatever a worktree holds is of no value. `bare` waits for its set-up command. */
const worktreePresence = z.enum(["absent", "partial", "bare", "ready"]);
export type WorktreePresence = z.infer<typeof worktreePresence>;

/** What copying and set-up made: the change between two trees, and paths that are in neither. */
const furnishing = z.object({ before: z.string(), after: z.string(), ignored: z.array(z.string()) });
export type Furnishing = z.infer<typeof furnishing>;

/** An apply that took in a revision of a handoff: only these files of it, or all that was left. */
const application = z.object({ apply: z.string(), revision: z.int(), files: z.array(z.string()).optional() });
export type Application = z.infer<typeof application>;

function entry<Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) {
  return z.object({ type: z.literal(type), ...shape });
}

const key = z.string();

export const journalEntry = z.discriminatedUnion("type", [
  entry("run.started", { spec: runSpec }),
  entry("run.noted", { notice: z.string() }),
  // A new host has taken the run up. A stale one launches nothing until a person releases it.
  entry("run.recovered", { isStale: z.boolean() }),
  entry("run.released", {}),
  // The run's fate is decided. Its children are then stopped and tidied, and only then has it ended.
  entry("run.ending", { ending: runEnding }),
  entry("run.ended", { receiptPath: z.string().optional() }),

  entry("script.launched", { call: z.int(), children: z.array(childPlan) }),
  entry("script.heard", { outcome: scriptOutcome }),
  entry("script.logged", { lines: z.array(scriptLog) }),

  // `offset` is the size of the session file: what follows it belongs to this brief.
  entry("child.briefed", { key, text: z.string(), offset: z.int() }),
  entry("child.paused", { key, pause }),
  entry("child.continued", { key }),
  entry("child.stopping", { key, reason: z.string() }),
  entry("child.settled", { key, outcome: childOutcome, usage }),
  entry("child.tidied", { key }),

  // Tickets and secrets are stored as digests. Starting or ending an attempt revokes all before it.
  entry("attempt.started", { key, ticket: z.string() }),
  entry("attempt.redeemed", { key, process: processIdentity, parentPid: z.int(), secret: z.string() }),
  entry("attempt.joined", { key, model: z.string().optional(), thinking: z.string().optional() }),
  entry("attempt.ended", { key, loss: loss.optional() }),

  entry("worktree.changed", { key, presence: worktreePresence, furnishing: furnishing.optional() }),
  // It is to be merged onto this commit. The capture that follows has that as its base.
  entry("worktree.moving", { key, onto: z.string() }),
  // Ignored files that the child made have been moved to the run's folder.
  entry("worktree.salvaged", { key, names: z.string() }),
  entry("worktree.kept", { key, reason: z.string() }),
  // No capture means that nothing has changed since the last. A move brings a new furnishing.
  entry("handoff.captured", { key, capture: capture.optional(), furnishing: furnishing.optional() }),
  entry("handoff.failed", { key, reason: z.string() }),
  entry("handoff.applied", { key, ...application.shape }),
  entry("handoff.unapplied", { key, apply: z.string() }),
  entry("handoff.discarded", { key }),
  entry("handoff.broughtBack", { key }),
  entry("handoff.expired", { key }),

  entry("review.commented", { key, comment: reviewComment }),
  // `tree` is the handoff as it stood.
  entry("review.sent", { key, ids: z.array(z.string()), tree: z.string() }),
]);
export type Entry = z.infer<typeof journalEntry>;

export interface Recorded {
  at: number;
  entry: Entry;
}

/** An apply may span runs, so it is a record of its own, rewritten at each step. */
export const applyRecord = applyView.extend({
  markers: z.boolean(),
  /** What its swap covers: `files`, byte for byte, and any folders that they displace. */
  names: z.array(z.string()),
  /** The steps, by index, that leave nothing of their handoff to apply. */
  completed: z.array(z.int()),
  /** Its scratch worktree, the folder of that in which checks run, and the tree that has passed so far. */
  train: z
    .object({ commonDirectory: z.string(), path: z.string(), folder: z.string(), tree: z.string() })
    .optional(),
  undoneBy: z.string().optional(),
});
export type ApplyRecord = z.infer<typeof applyRecord>;
