import type { HandoffView } from "../api/handoffs.ts";
import {
  type ChildView,
  hasEnded,
  type PauseCause,
  type ProviderWait,
  type RunView,
  type SteerReceipt,
  type Usage,
} from "../api/runs.ts";
import type { Json } from "../base/json.ts";
import { count, describeDuration, joinFacts, nameSome, oneLine, plainText } from "../base/text.ts";

// Text about runs and children, which the editor and the command line share.

/** Created on first use, because creating it is slow. */
let compactNumber: Intl.NumberFormat | undefined;

/** Describes tokens and cost. An amount of zero becomes an empty string. */
export function describeUsage({ tokens, costUsd }: Usage): string[] {
  compactNumber ??= new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
  return [
    tokens > 0 ? `${compactNumber.format(tokens).replace("K", "k")} tokens` : "",
    costUsd > 0 ? `$${costUsd.toFixed(costUsd < 0.1 ? 3 : 2)}` : "",
  ];
}

function describeEffort(work: { startedAt?: number; endedAt?: number; usage: Usage }, now: number): string[] {
  return [
    work.startedAt === undefined ? "" : describeDuration((work.endedAt ?? now) - work.startedAt),
    ...describeUsage(work.usage),
  ];
}

export function childTitle(child: Pick<ChildView, "key" | "label">): string {
  return oneLine(child.label || child.key, 80);
}

export function handoffTitle(child: Pick<ChildView, "key" | "label" | "handoff">): string {
  return child.handoff?.lane ?? childTitle(child);
}

const pauseWords: Partial<Record<PauseCause, string>> = {
  question: "asks a question",
  limit: "at the spending limit",
  loop: "makes no progress",
  outage: "its provider is down",
};

export function describeWait({ provider, until }: ProviderWait): string {
  const isFar = until !== undefined && until - Date.now() > 12 * 60 * 60 * 1000;
  const time = until && (isFar ? new Date(until).toLocaleString() : new Date(until).toLocaleTimeString());
  return `waiting for ${oneLine(provider, 40)}${time ? ` until ${time}` : ""}`;
}

export function explainWait(waiting: ProviderWait): string {
  return `It is ${describeWait(waiting)}, and continues by itself. ${waiting.reason}`;
}

export function describeChild(child: ChildView, now: number): string {
  if (child.reusedFrom && child.attempt === 0) return joinFacts(child.agent, child.verdict, "reused");

  return joinFacts(
    child.agent,
    child.waiting && describeWait(child.waiting),
    child.state === "pending" && !child.waiting && (child.handoff?.setupLogPath ? "setting up" : "queued"),
    child.pause && pauseWords[child.pause.cause],
    child.isPausing && "pausing",
    child.isSuperseded && "superseded",
    child.continuedFrom && "continued",
    child.needsAttention && "needs attention",
    child.restores.length > 0 && "restored",
    child.tool && oneLine(child.tool, 40),
    child.verdict,
    child.gate && `gate ${child.gate.state}`,
    ...describeEffort({ ...child, startedAt: child.startedAt && child.startedAt + idleMs(child) }, now),
    child.model && oneLine(child.model),
  );
}

export function describeRestore({ at, reason }: ChildView["restores"][number]): string {
  return `Restored at ${new Date(at).toLocaleTimeString()}: ${reason}.`;
}

/** Returns the total time between the child's ending and its being resumed. */
function idleMs({ intervals }: ChildView): number {
  return intervals.reduce((sum, { from }, index) => sum + from - (intervals[index - 1]?.to ?? from), 0);
}

/** Returns the run's name, followed by its task if the run is a single child. */
export function runTitle({ name, children: [first, other] }: RunView): string {
  return oneLine(first?.key === "main" && first.label && !other ? `${name}: ${first.label}` : name, 60);
}

export function failedChildren(run: Pick<RunView, "children">): ChildView[] {
  return run.children.filter((child) => child.state === "failed" && !child.isSuperseded);
}

export function stoppedChildren(run: Pick<RunView, "children">): ChildView[] {
  return run.children.filter((child) => child.isStopReceived && !child.isSuperseded);
}

function blockedChildren(run: Pick<RunView, "children">): ChildView[] {
  return run.children.filter((child) => child.verdict === "blocked" && !child.isSuperseded);
}

/** Returns whether the script succeeded although some children did not. No view shows a check mark for such a run. */
export function isCompleteWithGaps(run: RunView): boolean {
  const gaps = [...blockedChildren(run), ...failedChildren(run), ...stoppedChildren(run)];
  return run.state === "complete" && gaps.length > 0;
}

const partialWords = { timeout: "out of time", budget_exhausted: "budget spent" };

/** Summarises a run. It names failed children whatever the script returned, so failures never look like success. */
export function describeRun(run: Omit<RunView, "startedAt"> & { startedAt?: number }, now: number): string {
  const failed = failedChildren(run).map((child) => child.key);
  const stopped = run.state === "stopped" ? [] : stoppedChildren(run).map((child) => child.key);
  const blocked = blockedChildren(run);
  const asking = run.children.filter(({ pause }) => pause?.cause === "question");
  const waiting = run.children.find((child) => child.waiting)?.waiting;
  const done = run.children.filter((child) => hasEnded(child.state)).length;

  return joinFacts(
    run.state === "running" ? `${done}/${run.children.length} done` : run.state,
    waiting && describeWait(waiting),
    run.state === "paused" && run.children.some(({ pause }) => pause?.cause === "limit") && pauseWords.limit,
    run.terminalOutcome && partialWords[run.terminalOutcome.reason],
    failed.length > 0 && `${count(failed.length, "child", "children")} failed: ${nameSome(failed, 3)}`,
    stopped.length > 0 && `${count(stopped.length, "child", "children")} stopped: ${nameSome(stopped, 3)}`,
    blocked.length > 0 && `${blocked.length} blocked`,
    asking.length > 0 && `${count(asking.length, "question")} open`,
    ...describeEffort(run, now),
  );
}

/** Describes what distinguishes a run from other runs of the same name. */
export function describeOrigin({ startedAt, retryOf }: RunView): string {
  return joinFacts(
    `${describeDuration(Date.now() - startedAt).split(" ")[0]} ago`,
    retryOf && `retry of ${retryOf}`,
  );
}

export function describeHandoff({ state, changes, objection, caution }: HandoffView): string {
  const size = changes && `${count(changes.files, "file")} +${changes.added} −${changes.removed}`;
  if (state === "empty") return "no changes";
  if (state === "pending") return "in progress";
  if (state === "attention") return "needs attention";
  return joinFacts(state !== "ready" && state, size, state === "ready" && (objection ?? caution));
}

export function describeReceipt({ key, state, error }: SteerReceipt): string {
  if (state === "delivered") return `delivered: ${key} has read it.`;
  return state === "queued" ? `queued: ${key} has not read it yet.` : `${state}: ${error}`;
}

/** Returns a script's result unchanged: a string as it is, and any other value as JSON. */
export function exactResult(result: Json): string {
  return typeof result === "string" ? result : JSON.stringify(result, null, 2);
}

/** Returns a script's result in a form that is safe to show in a terminal. */
export function resultText(result: Json): string {
  return plainText(exactResult(result));
}
