import { combineAnswers } from "../../api/answers.ts";
import { isQuestion } from "../../api/questions.ts";
import type { ChildOutcome, Entry } from "../storage/schemas/entries.ts";
import type { ChildPlan } from "../storage/schemas/plans.ts";
import type { PastOutcome } from "./state.ts";
import { type Child, type Prompt, type RunState, scriptKeyOf } from "./state.ts";
import { newWorktree, reduceWorktree } from "./worktree-state.ts";

export type ChildEntry = Extract<Entry, { key: string }>;

function newPrompt(number: number, text: string, offset: number, givenAt: number): Prompt {
  return { number, text, offset, givenAt, resumes: 0, crashes: 0, spentMs: 0 };
}

/** Returns how many outcomes a new child depends on. A stage depends only on those from before its lane began. */
export function launchedAfter(run: RunState, { stage }: ChildPlan, received: number): number {
  return run.byScriptKey.get(stage?.previous ?? "")?.launchedAfter ?? received;
}

export function addChild(run: RunState, plan: ChildPlan, at: number): Child {
  const { reused, worktree, sharedWorktree, takesOver } = plan;
  const steers = (takesOver?.steers ?? []).map(
    (message, index) => ({ id: `${plan.id}.${index}`, message, mode: "steer", state: "queued" }) as const,
  );
  const child: Child = {
    plan,
    version: 0,
    launchedAfter: launchedAfter(run, plan, run.received.length),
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
          isCleanedUp: true,
        }
      : { state: "pending" },
    prompt: newPrompt(reused?.prompt ?? 1, takesOver?.prompt ?? plan.task, 0, at),
    steers: new Map(steers.map((steer) => [steer.id, steer])),
    messages: new Map(),
    consumed: new Set(),
    delegations: [],
    revision: 0,
    outcomes: [],
    isReceived: false,
    backend: plan.backend,
    attempts: [],
    intervals: [],
    restores: [],
    reported: {},
    usage: { tokens: 0, costUsd: 0 },
    worktree: worktree && newWorktree(worktree, at),
  };
  run.children.set(plan.key, child);
  run.byScriptKey.set(scriptKeyOf(child), child);

  const path = (worktree ?? sharedWorktree)?.path;
  if (worktree?.seed) run.handoffs.delete(worktree.seed.path);
  if (path && !run.handoffs.has(path)) run.handoffs.set(path, child);
  return child;
}

export function reduceChild(run: RunState, entry: ChildEntry, at: number): Child {
  const child = required(run.children.get(entry.key), entry);
  const attempt = child.attempts.at(-1);
  const working = { state: attempt && !attempt.isOver ? "running" : "pending" } as const;

  switch (entry.type) {
    case "child.prompted":
      requeueSteers(child, entry.text);
      child.prompt = newPrompt(child.prompt.number + 1, entry.text, entry.offset, at);
      child.phase = working;
      reopen(child);
      break;
    case "child.inherited":
      child.prompt.offset = entry.offset;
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
    case "child.messaged":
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
        child.prompt.spentMs = 0;
      }
      child.prompt.gated = entry.answer;
      child.phase = { state: "running" };
      closeQuestions(child);
      missSteers(child);
      break;
    case "child.pauseRequested":
      child.pauseRequest = entry.pause;
      break;
    case "child.pauseWithdrawn":
      child.pauseRequest = undefined;
      break;
    case "child.paused":
      child.phase = { state: "paused", pause: entry.pause };
      break;
    case "child.continued":
      child.phase = entry.isQueued ? { state: "pending" } : working;
      break;
    case "child.stopping":
      child.stop ??= {
        reason: entry.reason,
        failure: entry.isTimeout ? "timeout" : entry.isFailure ? "other" : undefined,
      };
      notePauseAtStop(run, child);
      break;
    case "child.settled":
      child.phase = { state: "settled", outcome: entry.outcome, at, order: run.length, isCleanedUp: false };
      child.usage = entry.usage;
      child.revision = entry.revision ?? 0;
      child.pauseRequest = undefined;
      child.outcomes = [...child.outcomes, pastOutcome(child, entry.outcome, at)];
      closeQuestions(child);
      missSteers(child);
      if (entry.outcome.state === "complete") {
        const output = combineAnswers(child.success?.output, entry.outcome.output);
        child.success = { ...entry.outcome, output, prompt: child.prompt.number, revision: child.revision };
        if (child.worktree) child.worktree.lastHolderToSucceed = undefined;
      }
      break;
    case "child.cleanedUp":
      markCleanedUp(child, true);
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
    case "attempt.redeemed": {
      const { process, parentPid, secret } = entry;
      required(attempt, entry).redeemed = { process, parentPid, secret };
      break;
    }
    case "attempt.joined":
      child.reported = { model: entry.model, thinking: entry.thinking };
      break;
    case "attempt.ended":
      required(attempt, entry).isOver = true;
      if (entry.crash) {
        child.restores.push({ at, reason: entry.crash.reason });
        child.prompt = {
          ...child.prompt,
          resumes: entry.crash.resumes,
          crashes: child.prompt.crashes + 1,
          notice: entry.crash.notice ?? child.prompt.notice,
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
      if (reduceWorktree(required(child.worktree, entry), entry, at)) markCleanedUp(child, false);
  }
  return child;
}

function pastOutcome({ prompt, revision }: Child, outcome: ChildOutcome, endedAt: number): PastOutcome {
  return { outcome, askedAt: prompt.givenAt, endedAt, revision, wasGated: prompt.gated !== undefined };
}

export function notePauseAtStop(run: RunState, child: Child): void {
  if ([run, child].some(({ pauseRequest }) => pauseRequest?.cause === "user")) child.wasPausedByUser = true;
}

function reopen(child: Child): void {
  child.stop = undefined;
  child.wasPausedByUser = undefined;
  child.pauseRequest = undefined;
}

function markCleanedUp(child: Child, isCleanedUp: boolean): void {
  if (child.phase.state === "settled") child.phase = { ...child.phase, isCleanedUp };
}

/** Queues the steers that a stop or a failure kept from the child again, unless the new prompt repeats them. */
function requeueSteers({ phase, steers }: Child, prompt: string): void {
  if (phase.state !== "settled") return;

  for (const steer of steers.values()) {
    if (steer.state !== "missed" || steer.isDropped) continue;
    if (phase.outcome.state === "complete" || steer.message === prompt) steer.isDropped = true;
    else steer.state = "queued";
  }
}

function closeQuestions({ messages }: Child): void {
  for (const message of messages.values()) message.isOpen = false;
}

function missSteers({ steers }: Child): void {
  for (const steer of steers.values()) if (steer.state === "queued") steer.state = "missed";
}

function required<Value>(value: Value | undefined, entry: ChildEntry): Value {
  if (value === undefined)
    throw new Error(
      `The entry ${entry.type} for "${entry.key}" refers to something that no earlier entry created.`,
    );
  return value;
}
