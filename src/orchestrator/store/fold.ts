import { isQuestion } from "../../protocol/questions.ts";
import type { Entry, Recorded, RunEnding } from "./entries.ts";
import type { ChildPlan, RunSpec } from "./plans.ts";
import { noteSpell } from "./spells.ts";
import { type Brief, type Child, isWaiting, type RunState } from "./state.ts";
import { foldWorktree, newWorktree } from "./worktree-state.ts";

type ChildEntry = Extract<Entry, { key: string }>;

export function initialState(spec: RunSpec, at: number): RunState {
  return {
    spec,
    startedAt: at,
    updatedAt: at,
    length: 1,
    clockMs: 0,
    spentMs: 0,
    children: new Map(),
    unsettled: new Set(),
    handoffs: new Map(),
    decidedCalls: new Set(),
    replies: new Map(),
    stateChanges: new Map(),
    commands: new Map(),
    heard: [],
    log: [],
    notices: [],
    isStale: false,
  };
}

/** Applies one entry in place, live and in recovery alike. Returns the children that it changed. */
export function fold(run: RunState, { at, entry }: Recorded): Child[] {
  // Neither a spell with nothing running nor a wait for a person counts against a deadline.
  const passedMs = Math.max(0, at - run.updatedAt - (entry.type === "run.recovered" ? entry.idleMs : 0));
  run.clockMs += passedMs;
  if (!isWaiting(run)) run.spentMs += passedMs;
  run.updatedAt = at;
  run.length++;

  const changed = "key" in entry ? [foldChild(run, entry, at)] : foldRun(run, entry, at);
  for (const child of changed) {
    const { brief, phase } = child;
    brief.spentMs += run.clockMs - (brief.runningSince ?? run.clockMs);
    brief.runningSince = phase.state === "running" ? run.clockMs : undefined;

    noteSpell(child, at);
    child.version++;
    if (phase.state === "settled") run.unsettled.delete(child);
    else run.unsettled.add(child);
  }
  return changed;
}

/** Throws if `fold` would reject one of the records. It works on copies, so the run stays as it is. */
export function checkRecords(run: RunState, records: Recorded[]): void {
  const copies = new Map<string, Child>();

  for (const { at, entry } of records) {
    if (entry.type === "run.started") throw new Error("A run starts only once.");
    if (entry.type === "script.launched") {
      const draft = { ...run, children: copies, handoffs: new Map() };
      for (const plan of entry.children) addChild(draft, plan, at);
    }
    if (!("key" in entry)) continue;

    const child = run.children.get(entry.key);
    if (child && !copies.has(entry.key)) copies.set(entry.key, copyOf(child));
    foldChild({ ...run, children: copies }, entry, at);
  }
}

/** Plans and outcomes never change, and may be large, so the copy shares them. */
function copyOf({ plan, phase, brief, success, ...rest }: Child): Child {
  return { ...structuredClone(rest), plan, phase, success, brief: { ...brief } };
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
    case "script.answered":
      run.decidedCalls.add(entry.call);
      run.replies.set(entry.call, { reply: entry.reply, order: run.length });
      if (entry.sets) {
        const { name, value, found } = entry.sets;
        run.stateChanges.set(name, { from: found, ...run.stateChanges.get(name), to: value });
      }
      return [];
    case "script.heard":
      run.heard.push({ at, outcome: entry.outcome });
      return [];
    case "script.logged":
      run.log.push(...entry.lines);
      return [];
    case "command.lost": {
      const { name, child, message } = entry;
      run.commands.set(name, { reruns: run.commands.get(name)?.reruns ?? 0, child, message });
      return [];
    }
    case "command.released":
      run.commands.set(entry.name, { reruns: (run.commands.get(entry.name)?.reruns ?? 0) + 1 });
      return [];
  }
}

function stopReasonOf(ending: RunEnding): string {
  if (ending.state === "stopped") return "Stopped with its run.";
  if (ending.state === "failed" && ending.problem.code === "timeout") return "Stopped: time ran out.";
  return "Stopped: the script ended while this child was still at work.";
}

function newBrief(number: number, text: string, offset: number, givenAt: number): Brief {
  return { number, text, offset, givenAt, resumes: 0, losses: 0, spentMs: 0 };
}

function addChild(run: RunState, plan: ChildPlan, at: number): Child {
  const { reused, worktree, guestOf, stage } = plan;
  const child: Child = {
    plan,
    version: 0,
    launchedAfter: run.children.get(stage?.previous ?? "")?.launchedAfter ?? run.heard.length,
    phase: reused
      ? {
          state: "settled",
          outcome: {
            state: "complete",
            output: reused.result.output,
            structuredOutput: reused.result.structuredOutput,
            outputPath: reused.result.outputReference,
          },
          at,
          order: reused.order,
        }
      : { state: "pending" },
    brief: newBrief(reused?.brief ?? 1, plan.task, 0, at),
    steers: new Map(),
    messages: new Map(),
    consumed: new Set(),
    delegations: [],
    revision: 0,
    isTimedOut: false,
    backend: plan.backend,
    attempts: [],
    spells: [],
    restores: [],
    isTidied: reused !== undefined,
    reported: {},
    usage: { tokens: 0, costUsd: 0 },
    worktree: worktree && newWorktree(worktree, at),
  };
  run.children.set(plan.key, child);

  const path = (worktree ?? guestOf)?.path;
  if (worktree?.seed) run.handoffs.delete(worktree.seed.path);
  if (path && !run.handoffs.has(path)) run.handoffs.set(path, child);
  return child;
}

function foldChild(run: RunState, entry: ChildEntry, at: number): Child {
  const child = required(run.children.get(entry.key), entry);
  const attempt = child.attempts.at(-1);
  const working = { state: attempt && !attempt.isOver ? "running" : "pending" } as const;

  switch (entry.type) {
    case "child.briefed":
      child.brief = newBrief(child.brief.number + 1, entry.text, entry.offset, at);
      child.phase = working;
      reopen(child);
      break;
    case "child.inherited":
      child.brief.offset = entry.offset;
      child.inheritedEntries = entry.entries;
      break;
    case "child.steered":
      child.steers.set(entry.id, { id: entry.id, message: entry.message, mode: entry.mode, state: "queued" });
      break;
    case "child.consumed":
      for (const id of entry.ids) {
        const steer = child.steers.get(id);
        if (steer) steer.state = "delivered";
        child.consumed.add(id);
      }
      break;
    case "child.said":
      child.messages.set(entry.message.id, { ...entry.message, at, isOpen: isQuestion(entry.message) });
      break;
    case "child.answered": {
      const { id, text, by } = entry;
      Object.assign(required(child.messages.get(id), entry), { isOpen: false, answer: { text, by } });
      break;
    }
    case "child.withdrew":
      required(child.messages.get(entry.id), entry).isOpen = false;
      break;
    case "child.delegated":
      child.delegations.push(entry.run);
      break;
    case "child.gated":
      if (child.phase.state === "settled") {
        reopen(child);
        child.brief.spentMs = 0;
      }
      child.brief.gated = entry.answer;
      child.phase = { state: "running" };
      closeQuestions(child);
      missSteers(child);
      break;
    case "child.paused":
      child.phase = { state: "paused", pause: entry.pause };
      break;
    case "child.continued":
      child.phase = entry.isQueued ? { state: "pending" } : working;
      break;
    case "child.stopping":
      child.isTimedOut ||= !child.stopReason && entry.isTimeout === true;
      child.stopReason ??= entry.reason;
      break;
    case "child.settled":
      child.phase = { state: "settled", outcome: entry.outcome, at, order: run.length };
      child.usage = entry.usage;
      child.revision = entry.revision ?? 0;
      closeQuestions(child);
      missSteers(child);
      if (entry.outcome.state === "complete") {
        child.success = { ...entry.outcome, brief: child.brief.number, revision: child.revision };
        if (child.worktree) child.worktree.lastGuestToSucceed = undefined;
      }
      break;
    case "child.tidied":
      child.isTidied = true;
      break;
    case "child.outdated":
      child.isOutdated = true;
      break;

    case "child.moved":
      child.backend = entry.backend;
      break;
    case "attempt.started":
      child.attempts.push({
        number: child.attempts.length + 1,
        startedAt: at,
        backend: child.backend,
        ticket: entry.ticket,
        isOver: false,
      });
      closeQuestions(child);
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

    case "pane.seen":
      required(child.attempts[entry.attempt - 1], entry).pane = { ...entry.pane };
      break;
    case "pane.closing":
    case "pane.spared":
      required(child.attempts[entry.attempt - 1]?.pane, entry).closing =
        "process" in entry ? entry.process : undefined;
      break;
    case "pane.gone":
      required(child.attempts[entry.attempt - 1], entry).pane = undefined;
      break;

    default:
      if (foldWorktree(required(child.worktree, entry), entry, at)) child.isTidied = false;
  }
  return child;
}

function reopen(child: Child): void {
  child.stopReason = undefined;
  child.isTimedOut = false;
  child.isTidied = false;
}

function closeQuestions({ messages }: Child): void {
  for (const message of messages.values()) message.isOpen = false;
}

function missSteers({ steers }: Child): void {
  for (const steer of steers.values()) if (steer.state === "queued") steer.state = "missed";
}

function required<Value>(value: Value | undefined, entry: ChildEntry): Value {
  if (value === undefined)
    throw new Error(`The entry ${entry.type} for "${entry.key}" follows from nothing.`);
  return value;
}
