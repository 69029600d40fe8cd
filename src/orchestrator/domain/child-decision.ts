import type { Progress } from "../../api/bridge.ts";
import { waitingTools } from "../../api/child-tools.ts";
import type { ChildOutcome, Crash, Pause, Success } from "../storage/schemas/entries.ts";
import type { Ending, ExitObservation, Observation, Presence, WorkObservation } from "./child-observation.ts";
import type { Stop } from "./state.ts";

// Decides the next action for a child at every point of its life: launch, crash, change of host, gate and cleanup.

export const lookEveryMs = 15_000;
export const looksBeforePause = 8;
const resumesWithoutProgress = 3;
/** Limits a child that makes a little progress before each crash. */
const resumesInAll = 30;

export type ChildAction =
  | { action: "settle"; outcome: ChildOutcome }
  | { action: "launch" }
  /** Voids the attempt's ticket and secret. With `crash`, another attempt follows. */
  | { action: "endAttempt"; crash?: Crash; pause?: Pause }
  | { action: "endProcesses" }
  | { action: "stop"; reason: string }
  /** Lets the child send the request that it has asked about. */
  | { action: "permit" }
  | { action: "pause"; pause: Pause }
  | { action: "continue"; isQueued?: boolean }
  | { action: "askForAttention"; quietMs: number }
  /** Observes again on the next event, or after `ms` at the latest. */
  | { action: "wait"; ms?: number }
  | { action: "runGate"; answer: Success; needsWorktree: boolean }
  /** The next four are for a child that has settled. One that lingers stays open for the user, and its run may end. */
  | { action: "linger"; ms: number }
  | { action: "idle"; ms?: number }
  | { action: "closeAttempt"; hasExited: boolean; needsCapture: boolean }
  | { action: "cleanUp" };

const escaped: Pause = {
  cause: "escaped",
  message:
    "You pressed Esc and have taken over. The child's next finished turn is its result. You can also resume it.",
};

export function decide(observation: Observation): ChildAction {
  switch (observation.stage) {
    case "working":
      return decideWorking(observation);
    case "gate":
      // A gate that runs again may find that its worktree has been removed.
      return { action: "runGate", answer: observation.answer, needsWorktree: !observation.isStopping };
    case "exiting":
      return decideExiting(observation);
    case "settled":
      // A process that the child has started, such as a dev server, may be needed until the run ends.
      return observation.isRunEnding && !observation.isPaneClosing
        ? { action: "cleanUp" }
        : { action: "idle" };
  }
}

function decideExiting(observation: ExitObservation): ChildAction {
  const { hasExited, isStopping, isWanted, isLeaving, isOverdue, mayHaveWorked } = observation;
  const mayStay = !hasExited && !isStopping;
  if (mayStay && isWanted) return { action: "linger", ms: isLeaving ? 100 : lookEveryMs };
  if (mayStay && !isOverdue) return { action: "idle", ms: 25 };
  return { action: "closeAttempt", hasExited, needsCapture: mayHaveWorked };
}

function decideWorking(observation: WorkObservation): ChildAction {
  const { presence, progress, stop, resumes, isRefused } = observation;

  // Finished work wins over everything else, even a stop that came at the same time.
  if (progress?.state === "complete" || progress?.state === "failed")
    return { action: "settle", outcome: progress };

  if (presence.type === "over") return { action: "endProcesses" };
  if (presence.type === "none") return decideIdle(observation);
  if (stop) {
    const last =
      presence.type === "dead" && progress?.state !== "escaped" && decideDead(presence, observation);
    return last && last.action === "settle" && last.outcome.state === "complete"
      ? last
      : { action: "endAttempt" };
  }
  if (progress?.state === "unable") return decideUnable(progress, observation);
  if (progress?.state === "restart") return relaunch(progress.reason, resumes + Number(!isRefused));

  switch (presence.type) {
    case "starting":
      return { action: "wait", ms: 1000 };
    case "unstarted":
      return relaunch(presence.reason, resumes + Number(presence.byUs));
    case "joined":
      return decideJoined(presence.quietMs, observation);
    case "silent":
      return decideSilent(presence.forMs, observation);
    case "leaving":
      return { action: "wait", ms: 200 };
    case "closed":
      return { action: "stop", reason: "Stopped: its pi was quit or its terminal closed." };
    case "dead":
      return progress?.state === "escaped"
        ? { action: "endAttempt", pause: escaped }
        : decideDead(presence, observation);
  }
}

/** Ends the attempt as a crash, so that another attempt follows. */
function relaunch(reason: string, resumes: number, notice?: string): ChildAction {
  return { action: "endAttempt", crash: { reason, resumes, notice } };
}

export function stoppedOutcome({ reason: error, failure }: Stop): ChildOutcome {
  if (failure === "timeout") return { state: "failed", error, partialReason: "timeout" };
  return { state: failure ? "failed" : "stopped", error };
}

function pauseOf(progress: Progress | undefined): Pause | undefined {
  if (progress?.state === "waiting")
    return { cause: "prompt", message: `${progress.cause} Open its terminal.` };
  return progress?.state === "escaped" ? escaped : undefined;
}

/** Waits if the recorded pause is the wanted one. Otherwise records the wanted pause, or ends the recorded one. */
function holdAt(wanted: Pause | undefined, { pause }: WorkObservation, ms?: number): ChildAction {
  const isSame =
    wanted?.cause === pause?.cause && (wanted?.cause !== "limit" || wanted.message === pause?.message);
  if (isSame) return { action: "wait", ms };
  return wanted ? { action: "pause", pause: wanted } : { action: "continue" };
}

/** Returns whether the child needs a slot. A child that waits for others has none, or they might never get one. */
export function needsSlot(observation: WorkObservation): boolean {
  if (observation.pause?.cause === "interrupted" || observation.hold) return false;
  return observation.presence.type === "joined" ? !observation.isAwaiting : !isDormant(observation);
}

/** Returns whether the child is waiting for others. If it has died, it gets no process until there is a message for it. */
function isDormant({ isAwaiting, awaited }: WorkObservation): boolean {
  return isAwaiting === true && awaited?.type === "others";
}

/** Returns whether the child's next step is to start a process or to send a request. */
export function nextStep(observation: WorkObservation): "start" | "request" | undefined {
  const { presence, progress, pause, stop, isRequesting, isRefused } = observation;
  if (stop) return undefined;
  if (presence.type === "joined")
    return (progress?.state ?? "working") === "working" && (isRequesting || isRefused)
      ? "request"
      : undefined;

  const waitsForUser = pause?.cause === "escaped" || pause?.cause === "interrupted";
  return presence.type === "none" && !waitsForUser && !isDormant(observation) ? "start" : undefined;
}

/** During these pauses a child gives up its slot. */
const slotlessCauses: Pause["cause"][] = [
  "question",
  "user",
  "limit",
  "loop",
  "branch",
  "provider",
  "outage",
];

function awaitedPause({ isAwaiting, awaited }: WorkObservation): Pause | undefined {
  return isAwaiting && awaited?.type === "others" ? awaited.pause : undefined;
}

function decideJoined(quietMs: number, observation: WorkObservation): ChildAction {
  const { progress, isAwaiting, attentionAfterMs, hasSlot, isRequesting } = observation;
  const pause = pauseOf(progress) ?? awaitedPause(observation) ?? observation.hold;
  if (pause) return holdAt(pause, observation, observation.holdMs);

  // pi sleeps for a few seconds before it tries again, which is still part of the wait.
  if (observation.isRefused && !isRequesting && observation.pause?.cause === "provider")
    return { action: "wait" };
  // The child's clock stays stopped until it has a slot again.
  if (observation.pause && slotlessCauses.includes(observation.pause.cause) && !hasSlot)
    return { action: "continue", isQueued: true };
  if (observation.pause || (observation.isQueued && (hasSlot || isDormant(observation))))
    return { action: "continue" };
  if (isRequesting) return hasSlot ? { action: "permit" } : { action: "wait" };
  if (isAwaiting || attentionAfterMs === undefined) return { action: "wait" };
  return quietMs < attentionAfterMs
    ? { action: "wait", ms: attentionAfterMs - quietMs }
    : { action: "askForAttention", quietMs };
}

function decideIdle(observation: WorkObservation): ChildAction {
  const { stop, pause, resumes, crashes, lastCrash, obstacle, hasNewEnvironment } = observation;

  if (stop) return { action: "settle", outcome: stoppedOutcome(stop) };
  if (observation.spentBudget) {
    const error = `It was not started: the run has spent its budget of ${observation.spentBudget}. Retry the run, which reuses the children that have finished.`;
    return { action: "settle", outcome: { state: "failed", error, partialReason: "budget_exhausted" } };
  }
  if (pause?.cause === "escaped" || pause?.cause === "interrupted") return { action: "wait" };
  if (pause?.cause === "environment" && !hasNewEnvironment) return { action: "wait" };
  if (isDormant(observation)) return holdAt(awaitedPause(observation), observation);

  if (resumes > resumesWithoutProgress || crashes > resumesInAll) {
    const times =
      crashes > resumesInAll
        ? `${resumesInAll} times`
        : `${resumesWithoutProgress} times in a row without progress`;
    const error = `It was resumed ${times}; the last time, ${lastCrash}. Fix that ("pi-lanes doctor" may say how), then resume the child or retry the run.`;
    return { action: "settle", outcome: { state: "failed", error } };
  }
  if (obstacle ?? observation.hold)
    return holdAt(obstacle ?? observation.hold, observation, observation.holdMs);
  if (observation.isPaneInDoubt) return { action: "wait" };
  return pause ? { action: "continue" } : { action: "launch" };
}

function decideUnable(
  { error, isBorrowed }: Progress & { state: "unable" },
  observation: WorkObservation,
): ChildAction {
  if (!isBorrowed) return { action: "settle", outcome: { state: "failed", error } };
  if (observation.hasNewEnvironment) return { action: "endAttempt" };

  const message = `${error} Pi Lanes restarted and lost the run's environment variables. Resume it from a shell or window that has the key.`;
  return { action: "endAttempt", pause: { cause: "environment", message } };
}

function decideSilent(forMs: number, observation: WorkObservation): ChildAction {
  // Nearly always pi is just starting or just exiting, so the first checks come quickly.
  if (forMs < looksBeforePause * lookEveryMs)
    return { action: "wait", ms: forMs < lookEveryMs ? 100 : lookEveryMs };

  const message = `Its pi does not answer, and may still be running on ${observation.sessionFile}. Open its terminal to check. Or resume the child, which ends that process, or stop the child.`;
  return holdAt({ cause: "silent", message }, observation, lookEveryMs);
}

function decideDead(
  { ending, reason, startedAt, fatalError }: Presence & { type: "dead" },
  { resumes, isAwaiting, awaited, hasNotice, pause }: WorkObservation,
): ChildAction {
  if (fatalError) return { action: "settle", outcome: { state: "failed", error: fatalError } };

  switch (ending.type) {
    case "answered":
      return awaited && ending.answer.state === "complete"
        ? relaunch(reason, isAwaiting ? 1 : resumes + 1, waitNotice)
        : { action: "settle", outcome: ending.answer };
    case "unasked":
      return relaunch(reason, resumes + 1);
    case "interrupted": {
      // The attempt died before it got the notice. Only the previous attempt knew whether the child was waiting.
      if (hasNotice && ending.at < startedAt) return relaunch(reason, resumes + 1);

      // A paused child could not have made progress, so its death is not a sign of a crash loop.
      const wasHeld = pause !== undefined && slotlessCauses.includes(pause.cause);
      const progressed = isAwaiting || wasHeld || (ending.progressAt ?? 0) >= startedAt;
      const tools = ending.tools.filter((tool) => !isAwaiting || !waitingTools.includes(tool));
      const notice = isAwaiting && tools.length === 0 ? waitNotice : interruptionNotice({ ...ending, tools });
      return relaunch(reason, progressed ? 1 : resumes + 1, notice);
    }
  }
}

const waitNotice =
  "The process that ran you ended while you were waiting. Your questions and runs were not lost, so do not repeat them: you will get each answer and result as a message. Continue your task.";

/** Returns the notice for a resumed child. The model chose the tool names, so only plain names are quoted. */
export function interruptionNotice({ at, tools }: Ending & { type: "interrupted" }): string {
  const when = Number.isNaN(at) ? "" : ` after ${new Date(at).toISOString()}`;
  const calls = tools.map((name) => (/^[A-Za-z0-9_.:-]{1,64}$/.test(name) ? `\`${name}\`` : "a tool"));

  return [
    `Your turn was cut short${when}: the process that ran you ended, and whatever it had started has been stopped.`,
    calls.length > 0 &&
      `Your call to ${[...new Set(calls)].join(" and ")} got no result, and may have run in part or in full.`,
    "Check the current state before you repeat anything that changes it, then continue your task.",
  ]
    .filter(Boolean)
    .join(" ");
}
