import type { BackendName, SpendingLimits, SteerMode } from "../../api/params.ts";
import type { ChildMessageView } from "../../api/questions.ts";
import type { Interval, ScriptLog, Usage } from "../../api/runs.ts";
import type { Json } from "../../base/json.ts";
import type { ProcessIdentity } from "../../platform/processes.ts";
import type {
  ChildOutcome,
  Outage,
  Pane,
  Pause,
  Reply,
  RunEnding,
  ScriptOutcome,
  StateChange,
  Success,
} from "../storage/schemas/entries.ts";
import type { ChildPlan, RunSpec } from "../storage/schemas/plans.ts";
import type { Worktree } from "./worktree-state.ts";

// What a run's journal entries add up to. Only `fold.ts` changes these.

export interface Attempt {
  number: number;
  startedAt: number;
  backend: BackendName;
  ticket: string;
  redeemed?: { process: ProcessIdentity; parentPid: number; secret: string };
  /** In Herdr, until it is known to be gone. `closing` is the restored pi for whose sake we are closing it. */
  pane?: Pane & { closing?: ProcessIdentity };
  /** Its ticket and secret are void. Its processes may have yet to be ended. */
  isOver: boolean;
}

export type Phase =
  | { state: "pending" | "running" }
  | { state: "paused"; pause: Pause }
  | {
      state: "settled";
      outcome: ChildOutcome;
      at: number;
      order: number;
      /** Nothing of it runs any more, and its worktree has been removed or deliberately kept. */
      isCleanedUp: boolean;
    };

export interface Prompt {
  number: number;
  text: string;
  givenAt: number;
  offset: number;
  resumes: number;
  crashes: number;
  notice?: string;
  /** An answer that has gone to the child's gate. */
  gated?: Success;
  /** Time that counts against the child's `timeoutMs`, and the run's `clockMs` from which more has yet to be added. */
  spentMs: number;
  runningSince?: number;
}

export interface Steer {
  id: string;
  message: string;
  mode: SteerMode;
  state: "queued" | "delivered" | "missed";
}

/** How one of a child's prompts came out. */
export interface PastOutcome {
  outcome: ChildOutcome;
  askedAt: number;
  endedAt: number;
  /** Of the worktree that it works in. */
  revision: number;
  /** Its answer went to its gate, so a failure is the gate's. */
  wasGated: boolean;
}

export interface Stop {
  reason: string;
  /** It is set if nobody asked for the stop. The child then fails instead of being stopped. */
  failure?: "timeout" | "other";
}

export interface Child {
  plan: ChildPlan;
  /** Rises with each entry about this child, so that a decision can tell that its evidence has gone stale. */
  version: number;
  /** How many outcomes had reached the script when it launched this child, or its lane. */
  launchedAfter: number;
  phase: Phase;
  /** What the child was last asked, and how its next attempt is told that it was cut short. */
  prompt: Prompt;
  /** Set once the session that it continues or forks has been copied. */
  inheritedEntries?: number;
  steers: Map<string, Steer>;
  messages: Map<string, ChildMessageView>;
  /** The ids of the letters that it has read. */
  consumed: Set<string>;
  /** The ids of the runs that it has started. */
  delegations: string[];
  /** Its latest finished answer, which a later brief that fails or is stopped does not take away. */
  success?: Success & { prompt: number; revision: number };
  /** Oldest first. */
  outcomes: PastOutcome[];
  /** Of the worktree that it works in, when it last settled. */
  revision: number;
  /** Where its next attempt starts. */
  backend: BackendName;
  attempts: Attempt[];
  intervals: Interval[];
  restores: { at: number; reason: string }[];
  /** It is set from the moment that the child is to stop until it is resumed. */
  stop?: Stop;
  /** It is to be paused before its next request. */
  pauseRequest?: Pause;
  /** It was stopped while the user had it paused, so only the user may continue it. */
  wasPausedByUser?: boolean;
  /** The script has heard its result, so it works only for whoever has resumed it since. */
  isReceived: boolean;
  /** When the script was rewound to before its launch. It is cleared if the script launches it again unchanged. */
  supersededAt?: number;
  isOutdated?: boolean;
  reported: { model?: string; thinking?: string };
  usage: Usage;
  worktree?: Worktree;
}

export interface RunState {
  spec: RunSpec;
  startedAt: number;
  updatedAt: number;
  /** Counts entries, and so orders whatever happened in one millisecond. */
  length: number;
  /** Time up to `updatedAt`, less the spells after a crash in which nothing ran. */
  clockMs: number;
  /** Of that, what counts against the run's `timeoutMs`. */
  spentMs: number;
  children: Map<string, Child>;
  unsettled: Set<Child>;
  /** The latest child under each key that the script has used. */
  byScriptKey: Map<string, Child>;
  /** The children that each call of the script has launched. */
  launches: Map<number, Child[]>;
  /** By the path of each worktree that the run's children use, the first of them. */
  handoffs: Map<string, Child>;
  /** The signatures of the script's calls that have been launched or answered, by their numbers. */
  decidedCalls: Map<number, string | undefined>;
  replies: Map<number, { reply: Reply; order: number; sets?: StateChange; lane?: string }>;
  /** What the run has done to its mission's state, by name. */
  stateChanges: Map<string, { from?: Json; to: Json }>;
  /** Gates and host commands that have been lost at least once, by name. `message` is set while one waits. */
  commands: Map<string, { reruns: number; child?: string; message?: string }>;
  /** In the order in which they reached the script. */
  received: { at: number; outcome: ScriptOutcome }[];
  log: ScriptLog[];
  /** How many lines of the log belong to histories of the script that have been rewound. */
  rewoundLines: number;
  /** How many times the script has been rewound. */
  replays: number;
  notices: string[];
  isStale: boolean;
  /** Its children are to be paused before their next requests. */
  pauseRequest?: Pause;
  userLimits: SpendingLimits;
  leadLimits: SpendingLimits;
  /** By model. */
  outages: Map<string, Outage>;
  /** A wait for a provider counts from no earlier than this: the run's start, or its last resume or recovery. */
  waitsCountFrom: number;
  environmentNames?: string[];
  branch?: string;
  acceptedRequests: Set<string>;
  ending?: RunEnding;
  ended?: { at: number; receiptPath?: string };
}

export function isCleanedUp({ phase }: Child): boolean {
  return phase.state === "settled" && phase.isCleanedUp;
}

export function openAttempt(child: Child): Attempt | undefined {
  const last = child.attempts.at(-1);
  return last?.isOver ? undefined : last;
}

/** Its pi exits once it has answered, though its attempt stays open while its gate runs. */
export function hasLeftForGate({ prompt, plan }: Child): boolean {
  return prompt.gated !== undefined && !plan.interactive;
}

/** Whether nothing can move until the user, a window or a provider does something. No deadline runs meanwhile. */
export function isWaiting(run: RunState): boolean {
  let anyPaused = false;
  for (const { phase } of run.unsettled) {
    if (phase.state === "running") return false;
    anyPaused ||= phase.state === "paused";
  }
  return anyPaused || lostHostCommands(run).length > 0;
}

/** Whether the run is waiting, and for more than a provider, which would let it go on by itself. */
export function isPaused(run: RunState): boolean {
  return isWaiting(run) && ![...run.unsettled].some(waitsForProvider);
}

export function waitsForProvider({ phase }: Child): boolean {
  return phase.state === "paused" && phase.pause.cause === "provider";
}

export function scriptKeyOf({ plan }: Child): string {
  return plan.scriptKey ?? plan.key;
}

/** The children that the script still has, which is all but the superseded ones. */
export function currentChildren({ children }: RunState): Child[] {
  return [...children.values()].filter(({ supersededAt }) => supersededAt === undefined);
}

export function outcomeOf({ phase }: Child): ChildOutcome | undefined {
  return phase.state === "settled" ? phase.outcome : undefined;
}

/** The `verdict` in a structured output. */
export function verdictOf(outcome: ChildOutcome | undefined): string | undefined {
  const value = outcome?.state === "complete" ? outcome.structuredOutput : undefined;
  const { verdict } = (value ?? {}) as { verdict?: Json };
  return typeof verdict === "string" ? verdict : undefined;
}

/** Whether it has a conversation of its own that can be continued. */
export function hasConversation({ attempts, plan, inheritedEntries }: Child): boolean {
  return attempts.length > 0 || (plan.takesOver !== undefined && inheritedEntries !== undefined);
}

export function lostHostCommands({ commands, ending }: RunState): { name: string; message: string }[] {
  return [...commands].flatMap(([name, { child, message }]) =>
    message && !child && !ending ? [{ name, message }] : [],
  );
}

export function queuedSteers({ steers }: Child): Steer[] {
  return [...steers.values()].filter(({ state }) => state === "queued");
}

export function openQuestions({ messages }: Child): ChildMessageView[] {
  return [...messages.values()].filter(({ isOpen }) => isOpen);
}

/** It has ended, and no child of it has been set to work again. */
export function isSettled({ ended, unsettled }: RunState): boolean {
  return ended !== undefined && unsettled.size === 0;
}

/** A retry has given it an earlier child's answer, which only has to pass its gate. */
export function needsOnlyGate({ plan, prompt }: Child): boolean {
  return plan.takesOver?.answer !== undefined && prompt.number === 1;
}

export function isTimeout(ending: RunEnding | undefined): boolean {
  return ending?.state === "failed" && ending.problem.code === "timeout";
}

/** When only the script has ended, a child that the user has asked for more goes on, and the run waits for it. */
export function endsAllWork(ending: RunEnding): boolean {
  return (
    ending.state === "stopped" ||
    isTimeout(ending) ||
    (ending.state === "failed" && ending.problem.code === "needs_user")
  );
}

/** The script got a failure from this child, whatever has become of the child since. */
export function hasReceivedFailure({ received }: RunState, child: Child): boolean {
  const key = scriptKeyOf(child);
  return (
    child.isReceived &&
    received.some(
      ({ outcome }) => outcome.type === "result" && outcome.result.key === key && !outcome.result.ok,
    )
  );
}

export function ownerOf(child: Child, attempt: Attempt): string {
  return `${child.plan.id}.${attempt.number}`;
}
