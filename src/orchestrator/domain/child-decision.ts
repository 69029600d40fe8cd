import type { Answer, Progress } from "../../api/bridge.ts";
import { waitingTools } from "../../api/child-tools.ts";
import type { ChildOutcome, Crash, Pause, Success } from "../storage/schemas/entries.ts";
import type { Stop } from "./state.ts";

// Decides what to do next about a child. Its whole life comes through here: the first launch, a crash, a change of
// host, its gate and its cleanup.

export const lookEveryMs = 15_000;
export const looksBeforePause = 8;
const resumesWithoutProgress = 3;
/** For a child that gets a little way, again and again, before whatever kills it. */
const resumesInAll = 30;

/** What is known of the child's latest attempt. */
export type Presence =
  /** There is none, or it is over and nothing of it runs. */
  | { type: "none" }
  /** It is over, but what it started may still run. */
  | { type: "over" }
  /** Its ticket is unused, and may yet be used. */
  | { type: "starting" }
  /** Its ticket will never be used. `byUs` is false when another host issued it, and took the blame with it. */
  | { type: "unstarted"; byUs: boolean; reason: string }
  | { type: "joined"; quietMs: number }
  /** Its process is alive, or cannot be proved dead, and no bridge answers. */
  | { type: "silent"; forMs: number }
  /** It exited in good order a moment ago: too soon to tell a person's close from a hang-up on everything. */
  | { type: "leaving" }
  /** It exited in good order, and both the host and the backend outlived it. */
  | { type: "closed" }
  /** With `fatalError`, pi failed to start in a way that it would again. */
  | { type: "dead"; startedAt: number; ending: Ending; reason: string; fatalError?: string };

/** What a supervisor has found out about its child. */
export type Observation = WorkObservation | GateObservation | ExitObservation | SettledObservation;

/** The child has answered, and its gate decides the outcome. */
interface GateObservation {
  stage: "gate";
  answer: Success;
  isStopping: boolean;
}

/** The child has settled, and its last attempt is still open. */
export interface ExitObservation {
  stage: "exiting";
  hasExited: boolean;
  isStopping: boolean;
  /** The child is interactive, or the user is working in its terminal. */
  isWanted: boolean;
  /** Its bridge has only just gone, so its process is probably about to exit. */
  isLeaving: boolean;
  /** It has had its time to exit by itself. */
  isOverdue: boolean;
  /** The user may have changed its worktree through it since it answered. */
  mayHaveWorked: boolean;
}

/** The child has settled, and has no open attempt. */
interface SettledObservation {
  stage: "settled";
  isRunEnding: boolean;
  isPaneClosing: boolean;
}

/** The child has yet to answer. */
export interface WorkObservation {
  stage: "working";
  presence: Presence;
  /** From the attempt's report file, if that is about the current brief. */
  progress?: Progress;
  /** The same file says that the child does nothing but wait. */
  isAwaiting?: boolean;
  awaited?: Awaited;
  hasSlot?: boolean;
  isQueued?: boolean;
  /** How long a silence calls for the person's attention, if one can now. */
  attentionAfterMs?: number;
  stop?: Stop;
  /** Its bridge waits for permission to send a request. */
  isRequesting?: boolean;
  /** Its provider refused its last request, and its pi has yet to ask for another. */
  isRefused?: boolean;
  /** What keeps it from that request, or from starting a process. */
  hold?: Pause;
  /** When the hold should be looked at again, if no event comes first. */
  holdMs?: number;
  /** The usage budget that is spent, for a child that has yet to start. */
  spentBudget?: string;
  pause?: Pause;
  /** Resumes in a row since the last progress, and why the last was needed. */
  resumes: number;
  lastCrash?: string;
  /** Resumes since it was last asked something, with progress or without. */
  crashes: number;
  /** Its latest attempt was to be told of an earlier cut. */
  hasNotice?: boolean;
  /** What keeps anything from starting now. */
  obstacle?: Pause;
  /** A pane that it had in Herdr is not yet accounted for. */
  isPaneInDoubt?: boolean;
  /** The host has been given an environment that the latest attempt did not have. */
  hasNewEnvironment: boolean;
  sessionFile: string;
}

export type ChildAction =
  | { action: "settle"; outcome: ChildOutcome }
  | { action: "launch" }
  /** Void the attempt's ticket and secret. With a loss, another attempt follows. */
  | { action: "endAttempt"; crash?: Crash; pause?: Pause }
  | { action: "endProcesses" }
  | { action: "stop"; reason: string }
  /** Let it send the request that it has asked about. */
  | { action: "permit" }
  | { action: "pause"; pause: Pause }
  | { action: "continue"; isQueued?: boolean }
  | { action: "askForAttention"; quietMs: number }
  /** Look again on the next event, and by then at the latest. */
  | { action: "wait"; ms?: number }
  | { action: "runGate"; answer: Success; needsWorktree: boolean }
  /** The next four are for a child that has settled. One that lingers stays open for the user, and its run may end. */
  | { action: "linger"; ms: number }
  | { action: "idle"; ms?: number }
  | { action: "closeAttempt"; hasExited: boolean; needsCapture: boolean }
  | { action: "cleanUp" };

const escaped: Pause = {
  cause: "escaped",
  message: "You pressed Esc and have taken over. Its next finished turn is its result; or resume it.",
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
      // What the child has started, such as a dev server, may serve the run until that ends.
      return observation.isRunEnding && !observation.isPaneClosing
        ? { action: "cleanUp" }
        : { action: "idle" };
  }
}

function decideExiting({
  hasExited,
  isStopping,
  isWanted,
  isLeaving,
  isOverdue,
  mayHaveWorked,
}: ExitObservation): ChildAction {
  const mayStay = !hasExited && !isStopping;
  if (mayStay && isWanted) return { action: "linger", ms: isLeaving ? 100 : lookEveryMs };
  if (mayStay && !isOverdue) return { action: "idle", ms: 25 };
  return { action: "closeAttempt", hasExited, needsCapture: mayHaveWorked };
}

function decideWorking(observation: WorkObservation): ChildAction {
  const { presence, progress, stop } = observation;

  // Finished work comes before everything, even a stop that crossed it.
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
  if (progress?.state === "restart")
    return {
      action: "endAttempt",
      crash: { reason: progress.reason, resumes: observation.resumes + Number(!observation.isRefused) },
    };

  switch (presence.type) {
    case "starting":
      return { action: "wait", ms: 1000 };
    case "unstarted":
      return {
        action: "endAttempt",
        crash: { reason: presence.reason, resumes: observation.resumes + Number(presence.byUs) },
      };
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

export function stoppedOutcome({ reason: error, failure }: Stop): ChildOutcome {
  if (failure === "timeout") return { state: "failed", error, partialReason: "timeout" };
  return { state: failure ? "failed" : "stopped", error };
}

function pauseOf(progress: Progress | undefined): Pause | undefined {
  if (progress?.state === "waiting")
    return { cause: "prompt", message: `${progress.cause} Open its terminal.` };
  return progress?.state === "escaped" ? escaped : undefined;
}

/** Brings the recorded pause in line with the one that the evidence calls for, and then waits. */
function holdAt(wanted: Pause | undefined, { pause }: WorkObservation, ms?: number): ChildAction {
  const isSame =
    wanted?.cause === pause?.cause && (wanted?.cause !== "limit" || wanted.message === pause?.message);
  if (isSame) return { action: "wait", ms };
  return wanted ? { action: "pause", pause: wanted } : { action: "continue" };
}

/** A child that waits for others holds none, or those others might never get one. */
export function needsSlot(observation: WorkObservation): boolean {
  if (observation.pause?.cause === "interrupted" || observation.hold) return false;
  return observation.presence.type === "joined" ? !observation.isAwaiting : !isDormant(observation);
}

/** It died waiting, and is given a new process only once there is something to tell it. */
function isDormant({ isAwaiting, awaited }: WorkObservation): boolean {
  return isAwaiting === true && awaited?.type === "others";
}

/** Whether the next thing that the child would do is to start a process or to send a request. */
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
  // Its clock stands until it can work again.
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
    const error = `It was not started: the run has spent its budget of ${observation.spentBudget}. Retry the run: what has finished is reused.`;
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

  const message = `${error} The run's own environment went with its host: resume it from a shell or window that has the key.`;
  return { action: "endAttempt", pause: { cause: "environment", message } };
}

function decideSilent(forMs: number, observation: WorkObservation): ChildAction {
  // Nearly always pi is just starting or just exiting, so the first looks come quickly.
  if (forMs < looksBeforePause * lookEveryMs)
    return { action: "wait", ms: forMs < lookEveryMs ? 100 : lookEveryMs };

  const message = `Its pi does not answer, and may still be running on ${observation.sessionFile}. Open its terminal to look, resume it to end that process and go on, or stop it.`;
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
        ? {
            action: "endAttempt",
            crash: { reason, resumes: isAwaiting ? 1 : resumes + 1, notice: waitNotice },
          }
        : { action: "settle", outcome: ending.answer };
    case "unasked":
      return { action: "endAttempt", crash: { reason, resumes: resumes + 1 } };
    case "interrupted": {
      // It died before it had heard anything. Only the attempt before it knew whether it was waiting.
      if (hasNotice && ending.at < startedAt)
        return { action: "endAttempt", crash: { reason, resumes: resumes + 1 } };

      // A child that was held could not have made progress, so its death is no sign of a loop.
      const wasHeld = pause !== undefined && slotlessCauses.includes(pause.cause);
      const progressed = isAwaiting || wasHeld || (ending.progressAt ?? 0) >= startedAt;
      const tools = ending.tools.filter((tool) => !isAwaiting || !waitingTools.includes(tool));
      const notice = isAwaiting && tools.length === 0 ? waitNotice : interruptionNotice({ ...ending, tools });
      return { action: "endAttempt", crash: { reason, resumes: progressed ? 1 : resumes + 1, notice } };
    }
  }
}

const waitNotice =
  "The process that ran you ended while you were waiting. Your questions and runs were not lost, so do not repeat them: what comes of each reaches you as a message. Continue your task.";

/** What a resumed child is told. The model chose the tools' names, so only plain ones are quoted. */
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

/** How the conversation stands, in the part of a session file that belongs to one brief. */
export type Ending =
  | { type: "unasked" }
  | { type: "answered"; answer: Answer }
  | {
      type: "interrupted";
      /** The time of the last message. */
      at: number;
      /** Calls that got no result, or whose result is only that they were aborted. */
      tools: string[];
      /** When a tool last finished. A call alone is no progress: it may be the very thing that kills pi. */
      progressAt?: number;
    };

/** What keeps a child from having finished, beside its own turn. */
export type Awaited =
  /** Its own runs have news that it has yet to read. */
  | { type: "notifications" }
  /** It can do nothing until others have. With a pause, those others wait for the user or for a provider. */
  | { type: "others"; pause?: Pause };
