import { stat } from "node:fs/promises";
import { ifMissing, LanesError } from "../../protocol/errors.ts";
import type { Entry, Success } from "../store/entries.ts";
import { gateName } from "../store/layout.ts";
import type { Placed, Run } from "../store/runs.ts";
import {
  type Child,
  hasLeftForGate,
  isSettled,
  isWaiting,
  lostHostCommands,
  openAttempt,
  openQuestions,
} from "../store/state.ts";
import { readEnding } from "./transcript.ts";

// What a person or a lead can do to a run. Each is only an entry in the journal; the supervisors carry it out.

function stopping(children: Child[]): Entry[] {
  return children
    .filter((child) => !child.stopReason && (child.phase.state !== "settled" || openAttempt(child)))
    .map((child) => ({ type: "child.stopping", key: child.plan.key, reason: "Stopped at your request." }));
}

/** With the runs that are nested in it. Stopping what has already ended does nothing. */
export function stop(run: Run, key: string | undefined): void {
  const children = key === undefined ? [...run.state.children.values()] : [run.child(key)];
  const ending: Entry[] =
    key === undefined && !run.state.ending ? [{ type: "run.ending", ending: { state: "stopped" } }] : [];

  const entries = [...ending, ...stopping(children)];
  if (entries.length > 0) run.record(...entries);
  for (const nested of run.nested(children)) stop(nested, undefined);
}

/** Resolves once nothing is at work in the runs that a child has started. */
export async function stopNested({ run, child }: Placed, signal: AbortSignal): Promise<void> {
  const own = run.nested([child]).filter(({ state }) => !isSettled(state));
  for (const nested of own) stop(nested, undefined);
  await run.until(() => own.every(({ state }) => isSettled(state)), signal);
}

/** Cuts the turn of a child, or of each one at work, with all below it, until it is resumed. Gives their keys. */
export function interrupt(run: Run, key: string | undefined): string[] {
  const pause = { cause: "interrupted", message: "It was interrupted. Resume it, or stop it." } as const;
  const children = key === undefined ? [...run.state.unsettled] : [run.child(key)];
  const keys = children
    .filter((child) => child.phase.state === "running" && openAttempt(child) && !child.brief.gated)
    .map(({ plan }) => plan.key);

  run.record(
    ...keys.flatMap((key): Entry[] => [
      { type: "attempt.ended", key },
      { type: "child.paused", key, pause },
    ]),
  );
  for (const nested of run.nested(children)) interrupt(nested, undefined);
  return keys;
}

/** A word from the person to any part of a run that has lain interrupted lets all of it go on. */
export function releaseIfStale(run: Run): void {
  for (const each of run.root.family()) if (each.state.isStale) each.record({ type: "run.released" });
}

/** Without a key, lets a run go on. With one, continues that child's conversation. Asking twice does it once. */
export async function resume(run: Run, key: string | undefined, message: string | undefined): Promise<void> {
  const paused = [...run.state.unsettled].filter(
    ({ phase }) => phase.state === "paused" && !["question", "nested"].includes(phase.pause.cause),
  );
  const children = key === undefined ? paused : [run.child(key)];

  if (children.length === 0 && run.state.ending && run.state.unsettled.size === 0) {
    throw new LanesError(
      "refused",
      `Run ${run.id} has ended. Name a child to continue it, or retry the run.`,
    );
  }

  const wasInterrupted = children.some(
    ({ phase }) => phase.state === "paused" && phase.pause.cause === "interrupted",
  );
  for (const child of children) {
    if (!message && hasUnjudgedAnswer(child)) rerunGate(run, child);
    else if (await needsBrief(run, child, message)) await brief({ run, child }, message);
  }

  const lost = key === undefined ? lostHostCommands(run.state) : [];
  run.record(...lost.map(({ name }): Entry => ({ type: "command.released", name })));

  for (const each of run.nested(key === undefined ? undefined : children))
    if (isWaiting(each.state) && (!message || wasInterrupted)) await resume(each, undefined, undefined);
  releaseIfStale(run);
}

/** Its gate was lost or stopped, and the answer need not be paid for again. */
function hasUnjudgedAnswer({ brief, phase }: Child): boolean {
  if (!brief.gated || phase.state !== "settled") return brief.gated !== undefined && phase.state === "paused";
  return (
    phase.outcome.state === "stopped" ||
    (phase.outcome.state === "failed" && phase.outcome.cutShortBy !== undefined)
  );
}

function rerunGate(run: Run, child: Child): void {
  const { plan, brief } = child;
  checkIsNotEnding(run, child);
  run.record(
    { type: "command.released", name: gateName(plan, brief.number) },
    { type: "child.gated", key: plan.key, answer: brief.gated as Success },
  );
}

function checkIsNotEnding(run: Run, child: Child): void {
  if (run.state.ending && !run.state.ended) throw refusal(child, "its run is ending. Try again in a moment.");
  if (child.stopReason && child.phase.state !== "settled")
    throw refusal(child, "it is being stopped. Try again in a moment.");
}

async function needsBrief(run: Run, child: Child, message: string | undefined): Promise<boolean> {
  const { phase } = child;
  const [question] = openQuestions(child);
  if (question)
    throw refusal(child, `it waits for the answer to question ${question.id}. Answer that, or stop it.`);
  if (message) return phase.state === "settled" || child.brief.text !== message;

  if (phase.state === "settled" && phase.outcome.state === "complete")
    throw refusal(child, "it has finished. Give it a message that says what else to do.");
  if (phase.state !== "paused") return phase.state === "settled";

  const { cause } = phase.pause;
  if (cause === "backend" || cause === "pane" || (cause === "prompt" && !(await wasNeverAsked(run, child))))
    throw refusal(child, phase.pause.message);

  // These wait for something else, and then go on as they were.
  return !["stale", "environment", "question", "nested"].includes(cause);
}

/**
 * Asks something more of a child. One that is at work takes it when its turn ends. `alongside` is recorded
 * in the same transaction.
 */
export async function brief(
  { run, child }: Placed,
  message: string | undefined,
  ...alongside: [Run, Entry[]][]
): Promise<void> {
  const { phase, plan, version } = child;
  const { key } = plan;
  const offset = (await stat(run.layout.session(plan)).catch(ifMissing))?.size ?? 0;
  const neverAsked = await wasNeverAsked(run, child);
  if (child.version !== version) return brief({ run, child }, message, ...alongside);
  checkIsNotEnding(run, child);

  const text = neverAsked
    ? [child.brief.text, message].filter(Boolean).join("\n\n")
    : (message ?? whatNow(child));
  const isSilent = phase.state === "paused" && phase.pause.cause === "silent";
  const ended: Entry[] =
    openAttempt(child) && (isSilent || hasLeftForGate(child) || child.stopReason)
      ? [{ type: "attempt.ended", key }]
      : [];
  run.runs.record(...alongside, [run, [...ended, { type: "child.briefed", key, text, offset }]]);
}

async function wasNeverAsked(run: Run, child: Child): Promise<boolean> {
  return (await readEnding(run.layout.session(child.plan), child.brief.offset)).type === "unasked";
}

function refusal({ plan }: Child, why: string): LanesError {
  return new LanesError("refused", `Cannot resume "${plan.key}": ${why}`);
}

/** For a child that is resumed with no message. */
function whatNow({ phase, brief }: Child): string {
  const outcome = phase.state === "settled" ? phase.outcome : undefined;
  return brief.gated && outcome?.state === "failed"
    ? `Your work did not pass its check. Mend that, and then answer again.\n\n${outcome.error}`
    : goOn;
}

const goOn =
  "You were interrupted. Check the current state before you repeat anything that changes it, then continue your task.";
