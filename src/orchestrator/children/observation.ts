import type { Report } from "../../api/bridge.ts";
import { limits } from "../../base/limits.ts";
import { lookEveryMs, nextStep } from "../domain/child-decision.ts";
import type { Presence, WorkObservation } from "../domain/child-observation.ts";
import { currentAttempt, needsOnlyGate } from "../domain/state.ts";
import type { PaneWatch } from "../ports/terminal.ts";
import { noteBudget, reachedLimit } from "../state/budget.ts";
import { holdOn, providerPause } from "../state/holds.ts";
import { usageOf } from "../state/usage.ts";
import type { Pause } from "../storage/schemas/entries.ts";
import { hasAskedForAttention } from "./attention.ts";
import { awaitedBy } from "./awaited.ts";
import { type AgentConnection, readReport } from "./connection.ts";
import type { ChildContext } from "./context.ts";
import { observePresence } from "./presence.ts";

const stale: Pause = {
  cause: "stale",
  message: "The run was interrupted for over a day. It spends nothing more until you resume it.",
};

/** Observes an unfinished child. `areAttemptsEnded` says that no process of its past attempts is still running. */
export async function observeWork(
  context: ChildContext,
  connection: AgentConnection,
  known: { areAttemptsEnded: boolean; hasSlot: boolean; paneHold: PaneWatch["hold"] },
): Promise<WorkObservation> {
  const { services, run, child, environment } = context;
  const { areAttemptsEnded, hasSlot, paneHold } = known;
  const attempt = currentAttempt(child);
  const idle: Presence = { type: areAttemptsEnded ? "none" : "over" };

  // The order matters: once the process is known to be dead, its report is final.
  const presence = attempt ? await observePresence(context, attempt, connection) : idle;
  const report = await readReport(context);
  if (report) recordReport(context, report);

  const backendNeed = services.executor.obstacle(child.backend);
  const isUnstarted =
    child.attempts.length === 0 &&
    !needsOnlyGate(child) &&
    child.outcomes.every(({ outcome }) => outcome.state === "stopped");
  const isAboutPrompt = report?.prompt === child.prompt.number;
  const mayAskForAttention = hasSlot && !hasAskedForAttention(child);
  const isRequesting = connection.state.grant !== undefined;
  return {
    stage: "working",
    presence,
    isRequesting,
    isRefused: connection.provider.isRefused,
    progress: isAboutPrompt ? report.progress : undefined,
    // A pi that is waiting inside a tool keeps waiting, even if the child has had a new prompt since.
    isAwaiting: report?.isAwaiting && !isRequesting && (isAboutPrompt || presence.type === "joined"),
    awaited: awaitedBy(context),
    hasSlot,
    isQueued: child.phase.state === "pending",
    attentionAfterMs: mayAskForAttention
      ? (run.state.spec.attentionAfterMs ?? limits.defaultAttentionAfterMs)
      : undefined,
    stop: child.stop,
    spentBudget: isUnstarted ? reachedLimit(run, "hard") : undefined,
    pause: child.phase.state === "paused" ? child.phase.pause : undefined,
    resumes: child.prompt.resumes,
    crashes: child.prompt.crashes,
    lastCrash: child.restores.at(-1)?.reason,
    hasNotice: child.prompt.notice !== undefined,
    obstacle: [
      run.state.isStale && stale,
      paneHold !== "looking" && paneHold,
      backendNeed && ({ cause: "backend", message: backendNeed } as const),
    ].find((each) => typeof each === "object"),
    isPaneInDoubt: paneHold === "looking",
    hasNewEnvironment: environment.generation > (connection.state.generation ?? 0),
    sessionFile: run.layout.session(child.plan),
  };
}

/** Adds whatever blocks the child's next step to the observation. This may also put the child in its provider's queue. */
export function withHold(
  context: ChildContext,
  { provider }: AgentConnection,
  observation: WorkObservation,
): WorkObservation {
  const { run, child } = context;
  const step = needsOnlyGate(child) ? undefined : nextStep(observation);
  const hold = step && holdOn(context);
  const waiting = step && !hold ? provider.ask(step) : undefined;

  const isRequestUnderWay =
    observation.presence.type === "joined" && child.phase.state === "running" && !observation.isAwaiting;
  if (hold || (!step && !isRequestUnderWay)) provider.leave();
  if (JSON.stringify(waiting) !== JSON.stringify(run.activity.get(child)?.waiting) && (waiting || !step))
    run.show(child, { waiting });
  if (!waiting) return { ...observation, hold };

  const dueAt = Math.min(waiting.until ?? Infinity, provider.waitEndsAt);
  return {
    ...observation,
    hold: providerPause,
    holdMs: Math.min(Math.max(50, dueAt - context.services.clock.now()), lookEveryMs),
  };
}

/** Records the parts of a report other than the child's progress. */
function recordReport({ run, child }: ChildContext, { usage, consumed, said, missing }: Report): void {
  const { key } = child.plan;
  // The bridge also gives its usage when it asks to send a request, and that may be newer.
  if (usage.tokens >= usageOf(run, child).tokens) run.show(child, { usage });
  noteBudget(run);

  const ids = consumed.filter((id) => !child.consumed.has(id));
  if (ids.length > 0) run.record({ type: "child.consumed", key, ids });

  for (const { isWithdrawn, ...message } of said) {
    const { id } = message;
    if (!child.messages.has(id)) run.record({ type: "child.messaged", key, message });
    if (isWithdrawn && child.messages.get(id)?.isOpen) run.record({ type: "child.withdrew", key, id });
  }
  for (const { kind, name } of missing)
    run.note(`pi has no ${kind} "${name}", so ${child.plan.agent.name} works without it.`);
}
