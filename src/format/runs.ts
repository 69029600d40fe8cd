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

// The words for runs and children, which the editor and the command line share.

/** Made on first use, since that takes a while. */
let compactNumber: Intl.NumberFormat | undefined;

/** Tokens and cost, each where there is any. */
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

/** The wait with its cause, as a sentence. */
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
    ...describeEffort({ ...child, startedAt: child.startedAt && child.startedAt + restOf(child) }, now),
    child.model && oneLine(child.model),
  );
}

export function describeRestore({ at, reason }: ChildView["restores"][number]): string {
  return `Restored at ${new Date(at).toLocaleTimeString()}: ${reason}.`;
}

/** The time between its ending and its being resumed. */
function restOf({ intervals }: ChildView): number {
  return intervals.reduce((sum, { from }, index) => sum + from - (intervals[index - 1]?.to ?? from), 0);
}

/** With its task, where it is one child. */
export function runTitle({ name, children: [first, other] }: RunView): string {
  return oneLine(first?.key === "main" && first.label && !other ? `${name}: ${first.label}` : name, 60);
}

export function failedChildren(run: Pick<RunView, "children">): ChildView[] {
  return run.children.filter((child) => child.state === "failed" && !child.isSuperseded);
}

export function stoppedChildren(run: Pick<RunView, "children">): ChildView[] {
  return run.children.filter((child) => child.isStopReceived && !child.isSuperseded);
}

/** Its script has succeeded, but some of its children have not. No view shows such a run with a tick. */
export function isCompleteWithGaps(run: RunView): boolean {
  const isBlocked = run.children.some(({ verdict, isSuperseded }) => verdict === "blocked" && !isSuperseded);
  return (
    run.state === "complete" && (isBlocked || failedChildren(run).length + stoppedChildren(run).length > 0)
  );
}

const partialWords = { timeout: "out of time", budget_exhausted: "budget spent" };

/** Names failed children whatever the script returned, so that a run of failures never reads as a success. */
export function describeRun(run: Omit<RunView, "startedAt"> & { startedAt?: number }, now: number): string {
  const failed = failedChildren(run).map((child) => child.key);
  const stopped = run.state === "stopped" ? [] : stoppedChildren(run).map((child) => child.key);
  const blocked = run.children.filter(({ verdict, isSuperseded }) => verdict === "blocked" && !isSuperseded);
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

/** What tells it from other runs of the same name. */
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
  return state === "queued" ? `queued: ${key} has yet to read it.` : `${state}: ${error}`;
}

/** What a script returned, byte for byte: text as it is, anything else as JSON. */
export function exactResult(result: Json): string {
  return typeof result === "string" ? result : JSON.stringify(result, null, 2);
}

/** The same, safe to show in a terminal. */
export function resultText(result: Json): string {
  return plainText(exactResult(result));
}
