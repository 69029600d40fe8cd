import * as z from "zod";
import { childAddress, childPlan, childResult, runSpec, success } from "./plans.ts";
import {
  backend,
  json,
  partialReason,
  pauseCause,
  problem,
  processIdentity,
  reviewComment,
  spendingLimits,
  strings,
} from "./values.ts";

// The journal's format. Users' stores hold these entries, so a change after a release needs a new format number and a
// step in `migrations.ts`.

const usage = z.object({ tokens: z.number(), costUsd: z.number() });

/** The host's reply to a call of the script. A launch gets a reply only if it is refused. */
const reply = z.object({ value: json.optional(), problem: problem.optional() });
export type Reply = z.infer<typeof reply>;

/** A change to the state of a mission, which other runs share. The journal keeps an index of these changes. */
const stateChange = z.object({
  mission: z.string(),
  name: z.string(),
  value: json,
  /** The previous value. Only a run's first change to the name has this. */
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
  // A failed run has a `result` if its script returned. `isThrown` says that the script threw the problem.
  z.object({
    state: z.literal("failed"),
    problem,
    result: json.optional(),
    isThrown: z.boolean().optional(),
  }),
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
    /** The child's answer, if the child answered but did not pass its gate. */
    output: z.string().optional(),
    outputPath: z.string().optional(),
    partialReason: partialReason.optional(),
  }),
]);
export type ChildOutcome = z.infer<typeof childOutcome>;

const pause = z.object({ cause: pauseCause, message: z.string() });
export type Pause = z.infer<typeof pause>;

const childMessage = z.object({
  id: z.string(),
  reason: z.enum(["need_decision", "interview_request", "progress_update", "needs_attention"]),
  message: z.string(),
  form: z
    .array(
      z.object({
        question: z.string(),
        options: strings.optional(),
        isMultiple: z.boolean().optional(),
      }),
    )
    .optional(),
});

/** An attempt that died with its work unfinished. */
const crash = z.object({
  reason: z.string(),
  /** The number of resumes since the child last made progress, including the next one. */
  resumes: z.int(),
  /** If the turn was interrupted, the next attempt gets this text instead of the prompt. */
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
  nested: strings,
  submodules: strings,
  /** Some of the new files that only the user's personal ignore rules exclude. */
  leftOut: strings,
  /** Files that still have the markers of a conflict that was sent back to the child. */
  marked: strings,
  /** Why the patch may not be the child's own work, and where that work is. Such a capture is never applied. */
  doubt: z.string().optional(),
  /** `OwnWork` describes these two fields. */
  isHeadForeign: z.boolean().optional(),
  isBaseUnknown: z.boolean().optional(),
  /** The commits that the child switched away from, each with its base and the branch that had it. */
  stranded: z
    .array(z.object({ commit: z.string(), base: z.string(), branch: z.string().optional() }))
    .optional(),
  /** A stash that the child left, whose changes are not in the patch. */
  stash: z.string().optional(),
});
export type Capture = z.infer<typeof capture>;

/** A worktree holds nothing of value until it is `ready`. A `bare` worktree waits for its set-up command. */
const worktreePresence = z.enum(["absent", "partial", "bare", "ready"]);
export type WorktreePresence = z.infer<typeof worktreePresence>;

const leaseState = z.enum(["working", "succeeded", "ended", "gone"]);
export type LeaseState = z.infer<typeof leaseState>;

/** What copying and the set-up command created: the change between two trees, and ignored paths that are in neither. */
const setupFiles = z.object({ before: z.string(), after: z.string(), ignored: strings });
export type SetupFiles = z.infer<typeof setupFiles>;

const outsideReview = z.object({
  by: z.string(),
  tree: z.string(),
  verdict: z.string(),
  askedAt: z.number(),
});
export type OutsideReview = z.infer<typeof outsideReview>;

/** An apply of one revision of a handoff. Without `files`, it applied everything that was left. */
const application = z.object({ apply: z.string(), revision: z.int(), files: strings.optional() });
export type Application = z.infer<typeof application>;

/** A provider currently refuses requests for a model. The root run records this for all the runs nested in it. */
const outage = z.object({
  /** The model's name, as it appears in the children's plans. */
  model: z.string(),
  provider: z.string(),
  error: z.string(),
  since: z.number(),
  retryAt: z.number(),
  /** The provider's address has answered this run at least once. */
  hasAnswered: z.boolean(),
});
export type Outage = z.infer<typeof outage>;

/** The history of a script, rewritten as if it had never received some failures. */
const rewind = z.object({
  /** The old positions of the outcomes that stay, in their new order. */
  received: z.array(z.int()),
  /** The calls that stay, with their old and new numbers, and how many outcomes come before each. */
  calls: z.array(z.object({ from: z.int(), to: z.int(), after: z.int() })),
  /** How many lines the script logs in the new history. */
  logged: z.int(),
  /** The values that are restored in the mission's state. An item without a value removes its name. */
  restores: z.array(z.object({ mission: z.string(), name: z.string(), value: json.optional() })),
});
export type Rewind = z.infer<typeof rewind>;

function entry<Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) {
  return z.object({ type: z.literal(type), ...shape });
}

const key = z.string();
/** Identifies a call of the script, so that a replay notices a different call. Format 2 did not store it. */
const signature = z.string().optional();

export const journalEntry = z.discriminatedUnion("type", [
  entry("run.started", { spec: runSpec }),
  entry("run.noted", { notice: z.string() }),
  // A new host continues the run, or the machine has woken. A stale run launches nothing until the user releases it.
  // `idleMs` is how long no part of the run was running.
  entry("run.recovered", { isStale: z.boolean(), idleMs: z.number() }),
  entry("run.released", {}),
  // No child of the run sends another request until `run.unpaused`.
  entry("run.paused", { pause }),
  entry("run.unpaused", {}),
  entry("run.limited", { userLimits: spendingLimits, leadLimits: spendingLimits }),
  entry("run.environmentNamed", { names: strings }),
  // The branch that the checkout was on while a child worked there.
  entry("run.branchSeen", { branch: z.string() }),
  // A client's request has taken effect, and does nothing if it is sent again.
  entry("request.accepted", { id: z.string() }),
  entry("provider.refused", { outage }),
  entry("provider.recovered", { model: z.string() }),
  // The run's outcome is decided. The run has ended only after its children have been stopped and cleaned up.
  entry("run.ending", { ending: runEnding }),
  entry("run.ended", { receiptPath: z.string().optional() }),

  // `adopted` are the keys of superseded children that the replayed script has launched again unchanged.
  entry("script.launched", {
    call: z.int(),
    signature,
    children: z.array(childPlan),
    adopted: strings.optional(),
  }),
  // `lane` names the lane whose next stage was refused.
  entry("script.answered", {
    call: z.int(),
    signature,
    reply,
    sets: stateChange.optional(),
    lane: z.string().optional(),
  }),
  // This also reopens a run that had ended.
  entry("script.rewound", rewind.shape),
  entry("script.received", { outcome: scriptOutcome }),
  entry("script.logged", { lines: z.array(scriptLog) }),

  // A gate or a host command died without leaving its exit status, and runs again only when the user asks for it.
  entry("command.lost", { name: z.string(), message: z.string(), child: key.optional() }),
  entry("command.released", { name: z.string() }),

  // `offset` is the size of the session file: everything after it belongs to this prompt.
  entry("child.prompted", { key, text: z.string(), offset: z.int() }),
  entry("child.inherited", { key, offset: z.int(), entries: z.int() }),
  entry("child.steered", {
    key,
    id: z.string(),
    message: z.string(),
    mode: z.enum(["steer", "follow_up", "auto"]),
  }),
  // The child's session now holds these messages: steers, answers and notifications about the child's own runs.
  entry("child.consumed", { key, ids: strings }),
  entry("child.messaged", { key, message: childMessage }),
  entry("child.answered", {
    key,
    id: z.string(),
    text: z.string(),
    by: z.enum(["person", "lead", "nobody"]),
  }),
  entry("child.withdrew", { key, id: z.string() }),
  // The child has started this run.
  entry("child.delegated", { key, run: z.string() }),
  // The child has answered, and its gate decides the outcome.
  entry("child.gated", { key, answer: success }),
  // The child must pause before its next request. `child.pauseWithdrawn` or a new prompt cancels this.
  entry("child.pauseRequested", { key, pause }),
  entry("child.pauseWithdrawn", { key }),
  entry("child.paused", { key, pause }),
  // With `isQueued`, the child has received the answer that it waited for, and now waits for a slot.
  entry("child.continued", { key, isQueued: z.boolean().optional() }),
  // A stop that nobody asked for is a timeout or another failure.
  entry("child.stopping", {
    key,
    reason: z.string(),
    isTimeout: z.boolean().optional(),
    isFailure: z.boolean().optional(),
  }),
  // `revision` counts the captures of the worktree that the child worked in.
  entry("child.settled", { key, outcome: childOutcome, usage, revision: z.int().optional() }),
  entry("child.cleanedUp", { key }),
  // The child was reused, and must not be reused again.
  entry("child.outdated", { key }),

  // The child's next attempts use this backend.
  entry("child.moved", { key, backend }),

  // Tickets and secrets are stored as digests. Starting or ending an attempt revokes all earlier ones.
  entry("attempt.started", { key, ticket: z.string() }),
  entry("attempt.redeemed", { key, process: processIdentity, parentPid: z.int(), secret: z.string() }),
  entry("attempt.joined", { key, model: z.string().optional(), thinking: z.string().optional() }),
  entry("attempt.ended", { key, crash: crash.optional() }),

  // An attempt was seen in this Herdr pane. If Herdr restores a plain pi there, the pane becomes `closing`, and then
  // either `gone`, or `spared` until it is checked again. The next `attempt.started` is the resume.
  entry("pane.seen", { key, attempt: z.int(), pane }),
  entry("pane.closing", { key, attempt: z.int(), process: processIdentity }),
  entry("pane.spared", { key, attempt: z.int() }),
  entry("pane.gone", { key, attempt: z.int() }),

  // `setup` is a digest of the set-up settings that have succeeded in the worktree.
  entry("worktree.changed", {
    key,
    presence: worktreePresence,
    setupFiles: setupFiles.optional(),
    setup: z.string().optional(),
  }),
  // Another child works in the worktree. A holder that has ended may still have processes there until it is `gone`.
  entry("worktree.leased", { key, holder: childAddress, state: leaseState }),
  // The worktree is about to be merged onto this commit, which is the base of the next capture.
  entry("worktree.moving", { key, onto: z.string() }),
  // Ignored files that the child made have been moved to the run's folder.
  entry("worktree.salvaged", { key, names: z.string() }),
  entry("worktree.kept", { key, reason: z.string() }),
  // Without `capture`, nothing has changed since the last capture. A move to a new base brings new `setupFiles`.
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
  // With `isSuperseded`, we discarded the handoff because a later child has done the same work again.
  entry("handoff.discarded", { key, isSuperseded: z.boolean().optional() }),
  entry("handoff.broughtBack", { key }),
  entry("handoff.expired", { key }),

  entry("review.commented", { key, comment: reviewComment }),
  // `tree` is the handoff's tree when the comments were sent.
  entry("review.sent", { key, ids: strings, tree: z.string() }),
]);
export type Entry = z.infer<typeof journalEntry>;

export interface Recorded {
  run: string;
  at: number;
  entry: Entry;
}
