import type { ErrorCode } from "./errors.ts";
import type { HandoffView } from "./handoffs.ts";
import type { BackendName, Json } from "./params.ts";

// How runs look from outside. `pi-lanes --json` prints these, so fields may be added but not changed.

export type RunStatus = "running" | "paused" | "complete" | "failed" | "stopped";
export type ChildStatus = "pending" | RunStatus;

export const pauseCauses = ["escaped", "prompt", "silent", "backend", "environment", "stale"] as const;
export type PauseCause = (typeof pauseCauses)[number];

export interface Usage {
  tokens: number;
  costUsd: number;
}

export interface HostInfo {
  pid: number;
  kind: "window" | "serve";
}

export interface ChildView {
  key: string;
  /** The child's own id, under the name that scripts know. */
  runId: string;
  agent: string;
  label?: string;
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
  /** Why the child is paused, and what would let it go on. */
  pause?: { cause: PauseCause; message: string };
  restores: { at: number; reason: string }[];
  /** The run that did this child's work, when a retry reused it. */
  reusedFrom?: string;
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
  terminalOutcome?: { state: "partial"; reason: "timeout" };
  usage: Usage;
  startedAt: number;
  endedAt?: number;
  retryOf?: string;
  workflowReceiptPath?: string;
  /** What the person should know about how this run is going, such as that the project is not trusted. */
  notices: string[];
}

/** A run without its long texts, as lists and trees show it. */
export interface RunView extends RunHeader {
  children: ChildView[];
}

export interface RunDetail extends RunHeader {
  result: Json;
  children: (ChildView & { task: string; output?: string })[];
  log: ScriptLog[];
}

/** A run's header, and those of its children and log lines that the watcher has not yet seen. */
export interface RunChange extends RunView {
  log: { from: number; lines: ScriptLog[] };
}

export function hasEnded(state: ChildStatus): state is "complete" | "failed" | "stopped" {
  return state === "complete" || state === "failed" || state === "stopped";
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
