import { readFile } from "node:fs/promises";
import type { Report } from "../../api/bridge.ts";
import { delegationTools } from "../../api/child-tools.ts";
import { endedMessageId, notificationsOf } from "../../api/notifications.ts";
import { ifMissing } from "../../base/errors.ts";
import { limits } from "../../base/limits.ts";
import { oneLine } from "../../base/text.ts";
import { toolsOf } from "../domain/child-abilities.ts";
import { lookEveryMs, nextStep } from "../domain/child-decision.ts";
import type { Awaited, Presence, WorkObservation } from "../domain/child-observation.ts";
import {
  type Attempt,
  currentAttempt,
  isPaused,
  isSettled,
  isWaiting,
  needsOnlyGate,
  openQuestions,
  queuedSteers,
} from "../domain/state.ts";
import type { PaneWatch } from "../ports/terminal.ts";
import { noteBudget, reachedLimit } from "../state/budget.ts";
import { holdOn, providerPause } from "../state/holds.ts";
import type { RunChild } from "../state/run.ts";
import { usageOf } from "../state/spending.ts";
import { runView } from "../state/views.ts";
import type { Pause } from "../storage/schemas/entries.ts";
import { hasAskedForAttention } from "./attention.ts";
import { type AgentConnection, readReport } from "./connection.ts";
import type { ChildContext } from "./context.ts";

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

/** An orderly exit counts as a close by the user only if the host and the backend outlive it by this long. */
const confirmCloseMs = 3000;
const launcherMs = 60_000;

/** Observes the process and the bridge of an open attempt. Changes nothing. */
async function observePresence(
  context: ChildContext,
  attempt: Attempt,
  { state }: AgentConnection,
): Promise<Presence> {
  const { services, run, child } = context;
  const { agent, clock, executor } = services;
  const silentMs = clock.elapsed() - state.silentSince;

  if (!attempt.redeemed) {
    if (silentMs < launcherMs && (await executor.isStarting(child, attempt))) return { type: "starting" };
    const byUs = attempt.startedAt >= services.startedAt;
    const reason = byUs ? "its terminal did not start" : "its host exited while it was starting";
    return { type: "unstarted", byUs, reason };
  }

  if (state.bridge) return { type: "joined", quietMs: clock.elapsed() - state.lastActiveAt };
  if (!(await executor.hasExited(child, attempt))) return { type: "silent", forMs: silentMs };

  if (state.leavingAt !== undefined && clock.elapsed() - state.leavingAt < confirmCloseMs)
    return { type: "leaving" };
  const { backendLoss, hasMachineRestarted } = await executor.circumstancesOfExit(child, attempt);
  if (state.leavingAt !== undefined && !backendLoss) return { type: "closed" };

  const { plan, prompt } = child;
  const ending = await agent.readEnding(run.layout.session(plan), prompt.offset, Boolean(plan.outputSchema));
  const stderr = await readFile(run.layout.stderr(plan, attempt.number), "utf8").catch(ifMissing);

  let reason = backendLoss ?? "its pi process died";
  if (!backendLoss && attempt.backend === "headless" && child.backend !== "headless")
    reason = "you opened its terminal";
  if (stderr?.trim() && ending.type === "unasked")
    reason = `pi exited with: ${oneLine(context.environment.mask(stderr), 600)}`;
  if (hasMachineRestarted) reason = "the machine restarted";

  const fatalError = agent.fatalStartError(child, stderr ?? "");
  return { type: "dead", startedAt: attempt.startedAt, ending, reason, fatalError };
}

const question: Pause = { cause: "question", message: "It is waiting for the answer to its question." };
const nested: Pause = {
  cause: "nested",
  message: "It is waiting for runs that it started, and they are paused.",
};

function awaitedBy({ run, child }: RunChild): Awaited | undefined {
  if (openQuestions(child).length > 0) return { type: "others", pause: question };
  if (child.delegations.length === 0) return undefined;

  const own = run.nested([child]);
  const canReply = toolsOf(child.plan)?.includes(delegationTools.replies) ?? false;
  const notifications = own
    .filter(
      (each) =>
        !isSettled(each.state) ||
        !child.consumed.has(endedMessageId({ id: each.id, replays: each.state.replays })),
    )
    .flatMap((each) => notificationsOf(runView(each), { canReply, isUnattended: true }));
  if (notifications.some(({ id, wakes }) => wakes && !child.consumed.has(id)))
    return { type: "notifications" };

  const live = own.filter(({ state }) => !isSettled(state));
  if (live.length === 0) return undefined;
  if (queuedSteers(child).length > 0) return { type: "notifications" };
  if (!live.every(({ state }) => isWaiting(state))) return { type: "others" };
  return { type: "others", pause: live.every(({ state }) => isPaused(state)) ? nested : providerPause };
}
