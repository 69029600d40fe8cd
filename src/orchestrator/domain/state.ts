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

// The state that a run's journal entries add up to. Only the reducers change it.

export interface Attempt {
  number: number;
  startedAt: number;
  backend: BackendName;
  ticket: string;
  redeemed?: { process: ProcessIdentity; parentPid: number; secret: string };
  /** The pane in the caller's terminal, until it is known to be gone. `closing` is a restored pi that must end. */
  pane?: Pane & { closing?: ProcessIdentity };
  /** The ticket and the secret are void. The attempt's processes may still be running. */
  isOver: boolean;
}

type Phase =
  | { state: "pending" | "running" }
  | { state: "paused"; pause: Pause }
  | {
      state: "settled";
      outcome: ChildOutcome;
      at: number;
      order: number;
      /** The child's processes have ended, and its worktree has been removed or deliberately kept. */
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
  /** Time that counts against the child's `timeoutMs`, up to the run's `clockMs` in `runningSince`. */
  spentMs: number;
  runningSince?: number;
}

export interface Steer {
  id: string;
  message: string;
  mode: SteerMode;
  state: "queued" | "delivered" | "missed";
  /** It was missed, and a later prompt has replaced it, so it is never sent. */
  isDropped?: boolean;
}

/** The outcome of one of a child's prompts. */
export interface PastOutcome {
  outcome: ChildOutcome;
  askedAt: number;
  endedAt: number;
  /** The revision of the child's worktree. */
  revision: number;
  /** The answer went to the gate, so a failure is a failure of the gate. */
  wasGated: boolean;
}

export interface Stop {
  reason: string;
  /** Set if nobody asked for the stop. The child then fails instead of being stopped. */
  failure?: "timeout" | "other";
}

export interface Child {
  plan: ChildPlan;
  /** Increases with each entry about this child, so that a supervisor can tell that its observation is outdated. */
  version: number;
  /** How many outcomes had reached the script when it launched this child, or its lane. */
  launchedAfter: number;
  phase: Phase;
  prompt: Prompt;
  /** Set once the session that the child continues or forks has been copied. */
  inheritedEntries?: number;
  steers: Map<string, Steer>;
  messages: Map<string, ChildMessageView>;
  /** The ids of the messages that the child has read. */
  consumed: Set<string>;
  /** The ids of the runs that the child has started. */
  delegations: string[];
  /** The latest successful answer. It stays when a later prompt fails or is stopped. */
  success?: Success & { prompt: number; revision: number };
  /** Oldest first. */
  outcomes: PastOutcome[];
  /** The revision of the child's worktree when the child last settled. */
  revision: number;
  /** Where the next attempt starts. */
  backend: BackendName;
  attempts: Attempt[];
  intervals: Interval[];
  restores: { at: number; reason: string }[];
  /** Set from the request to stop until the child is resumed. */
  stop?: Stop;
  /** The child must pause before its next request. */
  pauseRequest?: Pause;
  /** The child was stopped while the user had paused it, so only the user may continue it. */
  wasPausedByUser?: boolean;
  /** The script has received the child's result. Any further work is a follow-up for whoever resumed the child. */
  isReceived: boolean;
  /** When the script was rewound to before this launch. Cleared if the script launches the child again unchanged. */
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
  /** The number of entries, which also orders events within one millisecond. */
  length: number;
  /** The run's time up to `updatedAt`, without the intervals after a crash in which nothing ran. */
  clockMs: number;
  /** The part of `clockMs` that counts against the run's `timeoutMs`. */
  spentMs: number;
  children: Map<string, Child>;
  unsettled: Set<Child>;
  /** The latest child under each key that the script has used. */
  byScriptKey: Map<string, Child>;
  /** The children that each call of the script has launched. */
  launches: Map<number, Child[]>;
  /** The first child of this run to use each worktree, by the worktree's path. */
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
  /** The children must pause before their next requests. */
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

export function currentAttempt(child: Child): Attempt | undefined {
  const last = child.attempts.at(-1);
  return last?.isOver ? undefined : last;
}

/** Returns whether the child's pi has answered and exited. The attempt stays open while the gate runs. */
export function hasLeftForGate({ prompt, plan }: Child): boolean {
  return prompt.gated !== undefined && !plan.interactive;
}

/** Returns whether the run is blocked until the user, a window or a provider acts. Deadlines do not advance meanwhile. */
export function isWaiting(run: RunState): boolean {
  let anyPaused = false;
  for (const { phase } of run.unsettled) {
    if (phase.state === "running") return false;
    anyPaused ||= phase.state === "paused";
  }
  return anyPaused || lostHostCommands(run).length > 0;
}

/** Returns whether the run is waiting and will not continue by itself, as it would after a wait for a provider. */
export function isPaused(run: RunState): boolean {
  return isWaiting(run) && ![...run.unsettled].some(waitsForProvider);
}

export function waitsForProvider({ phase }: Child): boolean {
  return phase.state === "paused" && phase.pause.cause === "provider";
}

export function scriptKeyOf({ plan }: Child): string {
  return plan.scriptKey ?? plan.key;
}

/** Returns the children that have not been superseded. */
export function currentChildren({ children }: RunState): Child[] {
  return [...children.values()].filter(({ supersededAt }) => supersededAt === undefined);
}

export function outcomeOf({ phase }: Child): ChildOutcome | undefined {
  return phase.state === "settled" ? phase.outcome : undefined;
}

export function verdictOf(outcome: ChildOutcome | undefined): string | undefined {
  const value = outcome?.state === "complete" ? outcome.structuredOutput : undefined;
  const { verdict } = (value ?? {}) as { verdict?: Json };
  return typeof verdict === "string" ? verdict : undefined;
}

/** Returns whether the child has a conversation of its own that can be continued. */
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

/** Returns whether the run has ended and none of its children has been resumed since. */
export function isSettled({ ended, unsettled }: RunState): boolean {
  return ended !== undefined && unsettled.size === 0;
}

/** Returns whether a retry has given the child an earlier child's answer, which only has to pass the gate. */
export function needsOnlyGate({ plan, prompt }: Child): boolean {
  return plan.takesOver?.answer !== undefined && prompt.number === 1;
}

/** Returns whether the run's own time ran out. A script that throws the timeout of one child has ended by itself. */
export function isTimeout(ending: RunEnding | undefined): boolean {
  return ending?.state === "failed" && ending.problem.code === "timeout" && !ending.isThrown;
}

/** Returns whether an ending also stops follow-ups. After any other ending they continue, and the run waits for them. */
export function endsAllWork(ending: RunEnding): boolean {
  return (
    ending.state === "stopped" ||
    isTimeout(ending) ||
    (ending.state === "failed" && ending.problem.code === "needs_user")
  );
}

/** Returns whether the script received a failure from this child, even if the child has succeeded since. */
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

/** Returns the outcome that a settled child gives its script. A follow-up that is cut short takes no answer away. */
export function outcomeForScript(child: Child): ChildOutcome | undefined {
  const outcome = outcomeOf(child);
  return outcome && outcome.state !== "complete" ? (child.success ?? outcome) : outcome;
}
