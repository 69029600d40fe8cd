import type { ErrorCode } from "../base/errors.ts";
import type { Json } from "../base/json.ts";
import type { HandoffView } from "./handoffs.ts";
import type { BackendName, LaneMetadata, Lead } from "./params.ts";
import type { ChildMessageView } from "./questions.ts";

// How runs look from outside. `pi-lanes --json` prints these, so fields may be added but not changed.

export type RunStatus = "running" | "paused" | "complete" | "failed" | "stopped";
export type ChildStatus = "pending" | RunStatus;

export const pauseCauses = [
  "escaped",
  "prompt",
  "silent",
  "backend",
  "environment",
  "stale",
  "gate",
  "question",
  "nested",
  "interrupted",
  "pane",
  /** The user paused the child or its run. */
  "user",
  "limit",
  /** The child repeats itself and makes no progress. */
  "loop",
  /** The checkout moved to another branch while the run was interrupted. */
  "branch",
  /** The child waits for its provider and goes on by itself. Views show this as `waiting`, not as a pause. */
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

/** Work that a bound cut short. */
export interface TerminalOutcome {
  state: "partial";
  reason: (typeof partialReasons)[number];
}

export interface SteerReceipt {
  key: string;
  /** `delivered` means that the child has consumed it, and `missed` that it had ended. */
  state: "queued" | "delivered" | "missed" | "failed";
  error?: string;
}

export interface MissionView {
  id: string;
  title: string;
  /** `active` while any of its runs is. Otherwise, how the last one ended. */
  status: "active" | "completed" | "failed" | "stopped";
  runs: string[];
  usage: Usage;
  state: Record<string, Json>;
}

export interface HostInfo {
  pid: number;
  kind: "window" | "serve";
}

/** A stretch of a child's life. The one that it is in has no end. */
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
  /** When the next request may go. It is absent while another child is trying the provider. */
  until?: number;
}

export interface ChildView {
  key: string;
  /** The child's own id, under the name that scripts know. */
  runId: string;
  agent: string;
  label?: string;
  /** The key of its lane, if it is a stage of one. */
  stageOf?: string;
  lane?: LaneMetadata;
  state: ChildStatus;
  attempt: number;
  backend: BackendName;
  /** The pi process, while one is alive. */
  pid?: number;
  cwd: string;
  sessionFile: string;
  /** As pi reports it. */
  model?: string;
  /** The tool call under way. */
  tool?: string;
  usage: Usage;
  startedAt?: number;
  endedAt?: number;
  error?: string;
  terminalOutcome?: TerminalOutcome;
  /** The `verdict` in its structured output. */
  verdict?: string;
  /** The file in which its output was saved. */
  outputReference?: string;
  /** From when it has answered. */
  gate?: { command: string; state: "running" | "passed" | "failed" | "unknown"; logPath: string };
  /** Why the child is paused, and what would let it go on. */
  pause?: { cause: PauseCause; message: string };
  waiting?: ProviderWait;
  /** It has been asked to pause, and does so before its next request. */
  isPausing?: boolean;
  /** It was stopped, and the script got that as a failure. This is not set for a child that outlasted its script. */
  isStopReceived?: boolean;
  /** The script started it because of a failure, and no longer needs it now that the failed child was resumed. */
  isSuperseded?: boolean;
  /** The run in which this child's conversation began, when a retry continued it. */
  continuedFrom?: string;
  /** Its open questions, and the latest of all else that it has said to whoever started it. */
  messages: ChildMessageView[];
  /** It has been silent for long. */
  needsAttention?: boolean;
  /** The latest, oldest first. */
  intervals: Interval[];
  restores: { at: number; reason: string }[];
  /** The run that did this child's work, when a retry reused it. */
  reusedFrom?: string;
  /** Children that share a worktree have one handoff, which the first of them carries. */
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
  /** The lead that started it, or for a nested run, the child that did. */
  lead?: Lead;
  parent?: { run: string; key: string };
  /** With that of its nested runs. */
  usage: Usage;
  /** The limits at which it pauses. A nested run also counts against those of the runs above it. */
  maxCostUsd?: number;
  maxTokens?: number;
  /** The limit that keeps it from spending more, and the run that has that limit. */
  reachedLimit?: { run: string; name: "maxCostUsd" | "maxTokens"; amount: number };
  isUnattended?: boolean;
  /** How many times its script has been replayed because a child or the run was resumed. */
  replays: number;
  startedAt: number;
  endedAt?: number;
  retryOf?: string;
  /** The schedule that started it. */
  scheduleId?: string;
  workflowReceiptPath?: string;
  /** Holds its files, such as `result.md`. */
  folder: string;
  /** What the person should know about how this run is going, such as that the project is not trusted. */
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
  /** The runs that its children have started, at any depth. */
  nested: RunView[];
}

/** A run's header, and those of its children and log lines that the watcher has not yet seen. */
export interface RunChange extends RunView {
  log: { from: number; lines: ScriptLog[] };
}

export function hasEnded(state: ChildStatus): state is "complete" | "failed" | "stopped" {
  return state === "complete" || state === "failed" || state === "stopped";
}

/** A run that has ended may have a child at work again, if that was resumed. */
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

/** A watcher's copy of a run, brought up to date. Children keep their order. */
export function applyChange(known: RunView | undefined, { log: _, ...change }: RunChange): RunView {
  const children = new Map(known?.children.map((child) => [child.key, child]));
  for (const child of change.children) children.set(child.key, child);
  return { ...change, children: [...children.values()] };
}
