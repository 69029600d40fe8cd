import type { ProcessIdentity } from "../../protocol/params.ts";
import type { ScriptLog, Usage } from "../../protocol/runs.ts";
import type { ChildOutcome, ChildPlan, Pause, RunEnding, RunSpec, ScriptOutcome } from "./entries.ts";
import type { Worktree } from "./worktree-state.ts";

// What a run's journal entries add up to. Only `fold.ts` changes these.

export interface Attempt {
  number: number;
  startedAt: number;
  ticket: string;
  redeemed?: { process: ProcessIdentity; parentPid: number; secret: string };
  /** Its ticket and secret are void. Its processes may have yet to be ended. */
  isOver: boolean;
}

export type Phase =
  | { state: "pending" | "running" }
  | { state: "paused"; pause: Pause }
  | { state: "settled"; outcome: ChildOutcome; at: number; order: number };

export interface Child {
  plan: ChildPlan;
  /** Rises with each entry about this child, so that a decision can tell that its evidence has gone stale. */
  version: number;
  /** How many outcomes had reached the script when it launched this child. */
  launchedAfter: number;
  phase: Phase;
  /** What the child was last asked, and how its next attempt is told that it was cut short. */
  brief: { number: number; text: string; offset: number; resumes: number; losses: number; notice?: string };
  /** Its latest finished answer, which a later brief that fails or is stopped does not take away. */
  success?: { brief: number; output: string; revision: number };
  attempts: Attempt[];
  restores: { at: number; reason: string }[];
  stopReason?: string;
  /** Nothing of it runs, and its worktree is removed or deliberately kept. */
  isTidied: boolean;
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
  /** Time that counts against `timeoutMs`, up to `updatedAt`. */
  spentMs: number;
  children: Map<string, Child>;
  unsettled: Set<Child>;
  /** The calls of the script that have been admitted or refused. */
  decidedCalls: Set<number>;
  /** In the order in which they reached the script. */
  heard: { at: number; outcome: ScriptOutcome }[];
  log: ScriptLog[];
  notices: string[];
  isStale: boolean;
  ending?: RunEnding;
  ended?: { at: number; receiptPath?: string };
}

export function openAttempt(child: Child): Attempt | undefined {
  const last = child.attempts.at(-1);
  return last?.isOver ? undefined : last;
}

/** Whether nothing can move until a person or a window does something. */
export function isWaiting(run: RunState): boolean {
  let anyPaused = false;
  for (const { phase } of run.unsettled) {
    if (phase.state === "running") return false;
    anyPaused ||= phase.state === "paused";
  }
  return anyPaused;
}
