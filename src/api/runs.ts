import type { ErrorCode } from "../base/errors.ts";
import type { Json } from "../base/json.ts";
import type { HandoffView } from "./handoffs.ts";
import type { BackendName, LaneMetadata, Lead } from "./params.ts";
import type { ChildMessageView } from "./questions.ts";

// Runs as clients see them. `pi-lanes --json` prints these, so fields may be added but not changed.

export type RunStatus = "running" | "paused" | "complete" | "failed" | "stopped";
export type ChildStatus = "pending" | RunStatus;

export const pauseCauses = [
  /** The user pressed Esc in the child's terminal. */
  "escaped",
  /** The child's pi shows a dialog, or has not accepted its prompt. */
  "prompt",
  /** The child's pi may be alive, but does not answer. */
  "silent",
  /** The backend is not available, for example because no window is connected. */
  "backend",
  /** A restart lost the environment variable with the provider's key. */
  "environment",
  /** The run was interrupted for over a day. */
  "stale",
  /** The gate died without an exit status. */
  "gate",
  /** The child waits for the answer to its question. */
  "question",
  /** The child waits for its own runs, and they are paused. */
  "nested",
  /** A lead interrupted the child's turn. */
  "interrupted",
  /** An old pane may still hold a pi on the child's session. */
  "pane",
  /** The user paused the child or its run. */
  "user",
  /** The run has reached its spending limit. */
  "limit",
  /** The child repeats itself and makes no progress. */
  "loop",
  /** The checkout moved to another branch while the run was interrupted. */
  "branch",
  /** The child waits for its provider and continues by itself. Views show this as `waiting`, not as a pause. */
  "provider",
  /** The provider has failed for longer than the run may wait. */
  "outage",
] as const;
export type PauseCause = (typeof pauseCauses)[number];

export interface Usage {
  tokens: number;
  costUsd: number;
}

export const partialReasons = ["timeout", "budget_exhausted"] as const;

/** Marks work that a limit ended early. */
export interface TerminalOutcome {
  state: "partial";
  reason: (typeof partialReasons)[number];
}

export interface SteerReceipt {
  key: string;
  /** `delivered` means that the child has consumed the message. `missed` means that the child had already ended. */
  state: "queued" | "delivered" | "missed" | "failed";
  error?: string;
}

export interface MissionView {
  id: string;
  title: string;
  /** A mission is `active` while any of its runs is active. Otherwise the status tells how its last run ended. */
  status: "active" | "completed" | "failed" | "stopped";
  runs: string[];
  usage: Usage;
  state: Record<string, Json>;
}

export interface HostInfo {
  pid: number;
  kind: "window" | "serve";
}

/** One period in a child's life. The current period has no end. */
export interface Interval {
  kind: "queued" | "working" | "waiting" | "gate";
  from: number;
  to?: number;
}

/** What a child waits for while its provider refuses requests. */
export interface ProviderWait {
  provider: string;
  /** The provider's last error. */
  reason: string;
  /** When the next request may be sent. It is absent while another child is trying the provider. */
  until?: number;
}

export interface ChildView {
  key: string;
  /** The child's own id, under the name that scripts know. */
  runId: string;
  agent: string;
  label?: string;
  /** The key of the lane, if the child is a stage of a lane. */
  stageOf?: string;
  lane?: LaneMetadata;
  state: ChildStatus;
  attempt: number;
  backend: BackendName;
  /** The pi process, while one is alive. */
  pid?: number;
  cwd: string;
  sessionFile: string;
  /** The model, as pi reports it. */
  model?: string;
  /** The name of the tool that is running. */
  tool?: string;
  usage: Usage;
  startedAt?: number;
  endedAt?: number;
  error?: string;
  terminalOutcome?: TerminalOutcome;
  /** The `verdict` field of the child's structured output. */
  verdict?: string;
  /** The file in which the child's output was saved. */
  outputReference?: string;
  /** This is set once the child has answered. */
  gate?: { command: string; state: "running" | "passed" | "failed" | "unknown"; logPath: string };
  /** Why the child is paused, and what would let it continue. */
  pause?: { cause: PauseCause; message: string };
  waiting?: ProviderWait;
  /** The child has been asked to pause, and will pause before its next request. */
  isPausing?: boolean;
  /** The script received the child's stop as a failure. This is not set if the script ended before the child. */
  isStopReceived?: boolean;
  /** The script started this child because another child failed. That child was resumed, so this one is not needed. */
  isSuperseded?: boolean;
  /** The run in which this child's conversation began, when a retry continued it. */
  continuedFrom?: string;
  /** The child's open questions, and its most recent other messages to whoever started it. */
  messages: ChildMessageView[];
  /** The child has been silent for a long time. */
  needsAttention?: boolean;
  /** The most recent intervals, oldest first. */
  intervals: Interval[];
  restores: { at: number; reason: string }[];
  /** The run that did this child's work, when a retry reused it. */
  reusedFrom?: string;
  /** Children that share a worktree have one handoff. Only the first of them has this field. */
  handoff?: HandoffView;
}

export type ScriptLog = { kind: "emit"; value: Json } | { kind: "console"; level: string; text: string };

export interface RunHeader {
  id: string;
  name: string;
  scriptPath?: string;
  state: RunStatus;
  error?: string;
  errorCode?: ErrorCode;
  terminalOutcome?: TerminalOutcome;
  missionId?: string;
  /** The lead that started the run. A nested run has a `parent` child instead. */
  lead?: Lead;
  parent?: { run: string; key: string };
  /** This includes the usage of nested runs. */
  usage: Usage;
  /** The limits at which the run pauses. A nested run also counts against the limits of the runs above it. */
  maxCostUsd?: number;
  maxTokens?: number;
  /** The limit that stops the run from spending more, and the run that has that limit. */
  reachedLimit?: { run: string; name: "maxCostUsd" | "maxTokens"; amount: number };
  isUnattended?: boolean;
  /** How many times the script has been replayed because a child or the run was resumed. */
  replays: number;
  startedAt: number;
  endedAt?: number;
  retryOf?: string;
  scheduleId?: string;
  workflowReceiptPath?: string;
  /** The folder with the run's files, such as `result.md`. */
  folder: string;
  /** Notices for the user about this run, for example that the project is not trusted. */
  notices: string[];
}

/** A run without its long texts, as lists and trees show it. */
export interface RunView extends RunHeader {
  children: ChildView[];
}

export interface ChildDetail extends ChildView {
  task: string;
  output?: string;
  structuredOutput?: Json;
}

export interface RunDetail extends RunHeader {
  result: Json;
  children: ChildDetail[];
  log: ScriptLog[];
  /** The runs that this run's children have started, at any depth. */
  nested: RunView[];
}

/** A run's header, with the children and log lines that the watcher has not seen yet. */
export interface RunChange extends RunView {
  log: { from: number; lines: ScriptLog[] };
}

export function hasEnded(state: ChildStatus): state is "complete" | "failed" | "stopped" {
  return state === "complete" || state === "failed" || state === "stopped";
}

/** Returns whether the run and all its children have ended. A resumed child can run after its run has ended. */
export function hasSettled(run: RunView): boolean {
  return hasEnded(run.state) && run.children.every((child) => hasEnded(child.state));
}

export function sumUsage(usages: Iterable<Usage>): Usage {
  const total = { tokens: 0, costUsd: 0 };
  for (const usage of usages) {
    total.tokens += usage.tokens;
    total.costUsd += usage.costUsd;
  }
  return total;
}

/** Returns a watcher's copy of a run with the change applied. The children keep their order. */
export function applyChange(known: RunView | undefined, { log: _, ...change }: RunChange): RunView {
  const children = new Map(known?.children.map((child) => [child.key, child]));
  for (const child of change.children) children.set(child.key, child);
  return { ...change, children: [...children.values()] };
}
