import * as z from "zod";
import { reviewComment } from "../../../api/handoff-schemas.ts";
import { backendNames, problem, processIdentity, steerMode } from "../../../api/params.ts";
import { answerers, contactReasons } from "../../../api/questions.ts";
import { partialReasons, pauseCauses } from "../../../api/runs.ts";
import { childAddress, childPlan, childResult, json, runSpec, storedLimits, success } from "./plans.ts";

// The journal's format. People's stores hold these entries, so a change here needs a new schema version.

const usage = z.object({ tokens: z.number(), costUsd: z.number() });

/** What the host has to say to a call of the script. A launch gets one only if it is refused. */
const reply = z.object({ value: json.optional(), problem: problem.optional() });
export type Reply = z.infer<typeof reply>;

/** It belongs to the mission, which other runs share. The journal keeps an index of these. */
const stateChange = z.object({
  mission: z.string(),
  name: z.string(),
  value: json,
  /** What a run's first change to the name replaced. */
  found: json.optional(),
});
export type StateChange = z.infer<typeof stateChange>;

const scriptOutcome = z.discriminatedUnion("type", [
  z.object({ type: z.literal("result"), result: childResult, prompt: z.int() }),
  z.object({ type: z.literal("reply"), call: z.int() }),
]);
export type ScriptOutcome = z.infer<typeof scriptOutcome>;

const scriptLog = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("emit"), value: json }),
  z.object({ kind: z.literal("console"), level: z.string(), text: z.string() }),
]);

const runEnding = z.discriminatedUnion("state", [
  z.object({ state: z.literal("complete"), result: json }),
  // A script that returned has a `result`, though its run failed.
  z.object({ state: z.literal("failed"), problem, result: json.optional(), isThrown: z.boolean().optional() }),
  // A run that stopped `withParent` continues when the child that started it is resumed.
  z.object({ state: z.literal("stopped"), withParent: z.boolean().optional() }),
]);
export type RunEnding = z.infer<typeof runEnding>;

export type Success = z.infer<typeof success>;

const childOutcome = z.discriminatedUnion("state", [
  success,
  z.object({
    state: z.literal(["failed", "stopped"]),
    error: z.string(),
    /** What it answered, if it was its gate that it did not get through. */
    output: z.string().optional(),
    outputPath: z.string().optional(),
    partialReason: z.enum(partialReasons).optional(),
  }),
]);
export type ChildOutcome = z.infer<typeof childOutcome>;

const pause = z.object({
  cause: z.enum(pauseCauses),
  message: z.string(),
});
export type Pause = z.infer<typeof pause>;

const childMessage = z.object({
  id: z.string(),
  reason: z.enum([...contactReasons, "needs_attention"]),
  message: z.string(),
  form: z
    .array(
      z.object({
        question: z.string(),
        options: z.array(z.string()).optional(),
        isMultiple: z.boolean().optional(),
      }),
    )
    .optional(),
});

/** An attempt that died with its work unfinished. */
const crash = z.object({
  reason: z.string(),
  /** How many resumes in a row there will have been, with the next, since the child last made progress. */
  resumes: z.int(),
  /** What the next attempt is told instead of the brief, if the turn was cut. */
  notice: z.string().optional(),
});
export type Crash = z.infer<typeof crash>;

const pane = z.object({ socket: z.string(), id: z.string(), terminal: z.string().optional() });
export type Pane = z.infer<typeof pane>;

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
  /** Why the patch may not be the child's own work, and where that work is. Such a capture is never applied. */
  doubt: z.string().optional(),
  /** These two are as in `OwnWork`. */
  isHeadForeign: z.boolean().optional(),
  isBaseUnknown: z.boolean().optional(),
  /** The commits that the child switched away from, each with what it is based on and the branch that had it. */
  stranded: z
    .array(z.object({ commit: z.string(), base: z.string(), branch: z.string().optional() }))
    .optional(),
  /** A stash that the child left, whose changes are not in the patch. */
  stash: z.string().optional(),
});
export type Capture = z.infer<typeof capture>;

/** Until it is `ready`, whatever a worktree holds is of no value. `bare` waits for its set-up command. */
const worktreePresence = z.enum(["absent", "partial", "bare", "ready"]);
export type WorktreePresence = z.infer<typeof worktreePresence>;

const leaseState = z.enum(["working", "succeeded", "ended", "gone"]);
export type LeaseState = z.infer<typeof leaseState>;

/** What copying and set-up made: the change between two trees, and paths that are in neither. */
const setupFiles = z.object({ before: z.string(), after: z.string(), ignored: z.array(z.string()) });
export type SetupFiles = z.infer<typeof setupFiles>;

const outsideReview = z.object({
  by: z.string(),
  tree: z.string(),
  verdict: z.string(),
  askedAt: z.number(),
});
export type OutsideReview = z.infer<typeof outsideReview>;

/** An apply that took in a revision of a handoff: only these files of it, or all that was left. */
const application = z.object({ apply: z.string(), revision: z.int(), files: z.array(z.string()).optional() });
export type Application = z.infer<typeof application>;

/** A model that its provider refuses for now. The root run holds it for all of its family. */
const outage = z.object({
  /** As the plans of its children name it. */
  model: z.string(),
  provider: z.string(),
  error: z.string(),
  since: z.number(),
  retryAt: z.number(),
  /** The provider's address has answered this run at least once. */
  hasAnswered: z.boolean(),
});
export type Outage = z.infer<typeof outage>;

/** The history of a script, rewritten as if it had never heard of some failures. */
const rewind = z.object({
  /** The places in the old history of the outcomes that stay, in their new order. */
  received: z.array(z.int()),
  /** The calls that stay, with their old and new numbers, and how many outcomes come before each. */
  calls: z.array(z.object({ from: z.int(), to: z.int(), after: z.int() })),
  /** How many lines the script logs in the new history. */
  logged: z.int(),
  /** What the mission's state is put back to. A change with no value removes its name. */
  restores: z.array(z.object({ mission: z.string(), name: z.string(), value: json.optional() })),
});
export type Rewind = z.infer<typeof rewind>;

function entry<Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) {
  return z.object({ type: z.literal(type), ...shape });
}

const key = z.string();
/** Names a call of the script, so that a replay can tell when the script makes another. Format 2 did not store it. */
const signature = z.string().optional();

export const journalEntry = z.discriminatedUnion("type", [
  entry("run.started", { spec: runSpec }),
  entry("run.noted", { notice: z.string() }),
  // A new host has taken the run up, or the machine has woken. A stale run launches nothing until a person releases
  // it. `idleMs` is how long nothing of it had been running.
  entry("run.recovered", { isStale: z.boolean(), idleMs: z.number() }),
  entry("run.released", {}),
  // No child of the run sends another request until it is `unpaused`.
  entry("run.paused", { pause }),
  entry("run.unpaused", {}),
  entry("run.limited", { userLimits: storedLimits, leadLimits: storedLimits }),
  entry("run.environmentNamed", { names: z.array(z.string()) }),
  // The branch that the checkout was on while a child worked there.
  entry("run.branchSeen", { branch: z.string() }),
  // A client's request has taken effect, and does nothing if it is sent again.
  entry("request.accepted", { id: z.string() }),
  entry("provider.refused", { outage }),
  entry("provider.recovered", { model: z.string() }),
  // The run's fate is decided. Its children are then stopped and tidied, and only then has it ended.
  entry("run.ending", { ending: runEnding }),
  entry("run.ended", { receiptPath: z.string().optional() }),

  // `adopted` are the keys of superseded children that the replayed script has launched again unchanged.
  entry("script.launched", {
    call: z.int(),
    signature,
    children: z.array(childPlan),
    adopted: z.array(z.string()).optional(),
  }),
  // `lane` names the lane whose next stage was refused.
  entry("script.answered", {
    call: z.int(),
    signature,
    reply,
    sets: stateChange.optional(),
    lane: z.string().optional(),
  }),
  // It also opens a run that had ended.
  entry("script.rewound", rewind.shape),
  entry("script.received", { outcome: scriptOutcome }),
  entry("script.logged", { lines: z.array(scriptLog) }),

  // A gate or a host command died without leaving its exit status, and runs again only when a person says so.
  entry("command.lost", { name: z.string(), message: z.string(), child: key.optional() }),
  entry("command.released", { name: z.string() }),

  // `offset` is the size of the session file: what follows it belongs to this brief.
  entry("child.prompted", { key, text: z.string(), offset: z.int() }),
  entry("child.inherited", { key, offset: z.int(), entries: z.int() }),
  entry("child.steered", { key, id: z.string(), message: z.string(), mode: steerMode }),
  // Its session holds these letters: steers, answers and news of its own runs.
  entry("child.consumed", { key, ids: z.array(z.string()) }),
  entry("child.said", { key, message: childMessage }),
  entry("child.answered", { key, id: z.string(), text: z.string(), by: z.enum(answerers) }),
  entry("child.withdrew", { key, id: z.string() }),
  // It has started this run.
  entry("child.delegated", { key, run: z.string() }),
  // It has answered, and its gate decides the rest.
  entry("child.gated", { key, answer: success }),
  // It is to be paused before its next request, until that is `withdrawn` or it is given a new prompt.
  entry("child.pauseRequested", { key, pause }),
  entry("child.pauseWithdrawn", { key }),
  entry("child.paused", { key, pause }),
  // One that `isQueued` has its answer, and waits for a slot.
  entry("child.continued", { key, isQueued: z.boolean().optional() }),
  // A stop that nobody asked for is a timeout or another failure.
  entry("child.stopping", {
    key,
    reason: z.string(),
    isTimeout: z.boolean().optional(),
    isFailure: z.boolean().optional(),
  }),
  // `revision` counts the captures of the worktree that it worked in.
  entry("child.settled", { key, outcome: childOutcome, usage, revision: z.int().optional() }),
  entry("child.cleanedUp", { key }),
  // It was reused, and should not be again.
  entry("child.outdated", { key }),

  // Its next attempts are on this backend.
  entry("child.moved", { key, backend: z.enum(backendNames) }),

  // Tickets and secrets are stored as digests. Starting or ending an attempt revokes all before it.
  entry("attempt.started", { key, ticket: z.string() }),
  entry("attempt.redeemed", { key, process: processIdentity, parentPid: z.int(), secret: z.string() }),
  entry("attempt.joined", { key, model: z.string().optional(), thinking: z.string().optional() }),
  entry("attempt.ended", { key, crash: crash.optional() }),

  // An attempt was seen in this pane of Herdr's. If a plain pi is restored there, the pane is `closing`, and then
  // either `spared`, to be proved again, or `gone`. The next `attempt.started` is the resume.
  entry("pane.seen", { key, attempt: z.int(), pane }),
  entry("pane.closing", { key, attempt: z.int(), process: processIdentity }),
  entry("pane.spared", { key, attempt: z.int() }),
  entry("pane.gone", { key, attempt: z.int() }),

  // `setup` is a digest of the set-up settings that have succeeded in it.
  entry("worktree.changed", {
    key,
    presence: worktreePresence,
    setupFiles: setupFiles.optional(),
    setup: z.string().optional(),
  }),
  // Another child works in it. One that has ended may still have processes there, until it is `gone`.
  entry("worktree.leased", { key, holder: childAddress, state: leaseState }),
  // It is to be merged onto this commit. The capture that follows has that as its base.
  entry("worktree.moving", { key, onto: z.string() }),
  // Ignored files that the child made have been moved to the run's folder.
  entry("worktree.salvaged", { key, names: z.string() }),
  entry("worktree.kept", { key, reason: z.string() }),
  // No capture means that nothing has changed since the last. A move brings a new furnishing.
  entry("handoff.captured", {
    key,
    capture: capture.optional(),
    setupFiles: setupFiles.optional(),
    by: childAddress.optional(),
  }),
  // A child that does not work in the worktree has read the patch of this tree, and given a verdict.
  entry("handoff.reviewed", { key, ...outsideReview.shape }),
  entry("handoff.failed", { key, reason: z.string() }),
  entry("handoff.applied", { key, ...application.shape }),
  entry("handoff.unapplied", { key, apply: z.string() }),
  // This commit is about to become the tip of the user's branch of that name.
  entry("handoff.branched", {
    key,
    name: z.string(),
    commit: z.string(),
    base: z.string(),
    revision: z.int(),
  }),
  // A handoff that `isSuperseded` was put away by us, because a later child has done its work again.
  entry("handoff.discarded", { key, isSuperseded: z.boolean().optional() }),
  entry("handoff.broughtBack", { key }),
  entry("handoff.expired", { key }),

  entry("review.commented", { key, comment: reviewComment }),
  // `tree` is the handoff as it stood.
  entry("review.sent", { key, ids: z.array(z.string()), tree: z.string() }),
]);
export type Entry = z.infer<typeof journalEntry>;

export interface Recorded {
  run: string;
  at: number;
  entry: Entry;
}
