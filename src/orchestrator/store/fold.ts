import type { ChildPlan, Entry, Recorded, RunEnding, RunSpec } from "./entries.ts";
import { type Child, isWaiting, type RunState } from "./state.ts";
import { foldWorktree, newWorktree } from "./worktree-state.ts";

type ChildEntry = Extract<Entry, { key: string }>;

export function initialState(spec: RunSpec, at: number): RunState {
  return {
    spec,
    startedAt: at,
    updatedAt: at,
    length: 1,
    spentMs: 0,
    children: new Map(),
    unsettled: new Set(),
    decidedCalls: new Set(),
    heard: [],
    log: [],
    notices: [],
    isStale: false,
  };
}

/** Applies one entry in place, live and in recovery alike. Returns the children that it changed. */
export function fold(run: RunState, { at, entry }: Recorded): Child[] {
  // Neither the gap before a recovery nor a wait for a person counts against the deadline.
  if (entry.type !== "run.recovered" && !isWaiting(run)) run.spentMs += Math.max(0, at - run.updatedAt);
  run.updatedAt = at;
  run.length++;

  const changed = "key" in entry ? [foldChild(run, entry, at)] : foldRun(run, entry, at);
  for (const child of changed) {
    child.version++;
    if (child.phase.state === "settled") run.unsettled.delete(child);
    else run.unsettled.add(child);
  }
  return changed;
}

function foldRun(run: RunState, entry: Exclude<Entry, ChildEntry>, at: number): Child[] {
  switch (entry.type) {
    case "run.started":
      throw new Error("A run starts only once.");
    case "run.noted":
      run.notices.push(entry.notice);
      return [];
    case "run.recovered":
      run.isStale ||= entry.isStale;
      return [];
    case "run.released":
      run.isStale = false;
      return [...run.unsettled];
    case "run.ending":
      run.ending = entry.ending;
      for (const child of run.unsettled) child.stopReason ??= stopReasonOf(entry.ending);
      return [...run.children.values()];
    case "run.ended":
      run.ended = { at, receiptPath: entry.receiptPath };
      return [];
    case "script.launched":
      run.decidedCalls.add(entry.call);
      return entry.children.map((plan) => addChild(run, plan, at));
    case "script.heard":
      if (entry.outcome.type === "refusal") run.decidedCalls.add(entry.outcome.call);
      run.heard.push({ at, outcome: entry.outcome });
      return [];
    case "script.logged":
      run.log.push(...entry.lines);
      return [];
  }
}

function stopReasonOf(ending: RunEnding): string {
  if (ending.state === "stopped") return "Stopped with its run.";
  if (ending.state === "failed" && ending.problem.code === "timeout")
    return "Stopped: the run ran out of time.";
  return "Stopped: the script ended while this child was still at work.";
}

function addChild(run: RunState, plan: ChildPlan, at: number): Child {
  const { reused, worktree } = plan;
  const child: Child = {
    plan,
    version: 0,
    launchedAfter: run.heard.length,
    phase: reused
      ? {
          state: "settled",
          outcome: { state: "complete", output: reused.result.output },
          at,
          order: reused.order,
        }
      : { state: "pending" },
    brief: { number: reused?.brief ?? 1, text: plan.task, offset: 0, resumes: 0, losses: 0 },
    attempts: [],
    restores: [],
    isTidied: reused !== undefined,
    reported: {},
    usage: { tokens: 0, costUsd: 0 },
    worktree: worktree && newWorktree(worktree, at),
  };
  run.children.set(plan.key, child);
  return child;
}

function foldChild(run: RunState, entry: ChildEntry, at: number): Child {
  const child = required(run.children.get(entry.key), entry);
  const attempt = child.attempts.at(-1);
  const working = { state: attempt && !attempt.isOver ? "running" : "pending" } as const;

  switch (entry.type) {
    case "child.briefed":
      child.brief = {
        number: child.brief.number + 1,
        text: entry.text,
        offset: entry.offset,
        resumes: 0,
        losses: 0,
      };
      child.phase = working;
      child.stopReason = undefined;
      child.isTidied = false;
      break;
    case "child.paused":
      child.phase = { state: "paused", pause: entry.pause };
      break;
    case "child.continued":
      child.phase = working;
      break;
    case "child.stopping":
      child.stopReason ??= entry.reason;
      break;
    case "child.settled":
      child.phase = { state: "settled", outcome: entry.outcome, at, order: run.length };
      child.usage = entry.usage;
      if (entry.outcome.state === "complete") {
        const revision = child.worktree?.captures.length ?? 0;
        child.success = { brief: child.brief.number, output: entry.outcome.output, revision };
      }
      break;
    case "child.tidied":
      child.isTidied = true;
      break;

    case "attempt.started":
      child.attempts.push({
        number: child.attempts.length + 1,
        startedAt: at,
        ticket: entry.ticket,
        isOver: false,
      });
      child.phase = { state: "running" };
      break;
    case "attempt.redeemed":
      required(attempt, entry).redeemed = {
        process: entry.process,
        parentPid: entry.parentPid,
        secret: entry.secret,
      };
      break;
    case "attempt.joined":
      child.reported = { model: entry.model, thinking: entry.thinking };
      break;
    case "attempt.ended":
      required(attempt, entry).isOver = true;
      if (entry.loss) {
        child.restores.push({ at, reason: entry.loss.reason });
        child.brief = {
          ...child.brief,
          resumes: entry.loss.resumes,
          losses: child.brief.losses + 1,
          notice: entry.loss.notice ?? child.brief.notice,
        };
        child.phase = { state: "running" };
      }
      break;

    default:
      if (foldWorktree(required(child.worktree, entry), entry, at)) child.isTidied = false;
  }
  return child;
}

function required<Value>(value: Value | undefined, entry: ChildEntry): Value {
  if (value === undefined)
    throw new Error(`The entry ${entry.type} for "${entry.key}" follows from nothing.`);
  return value;
}
