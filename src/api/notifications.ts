import type { ChildMessageView } from "./questions.ts";
import { type ChildView, hasEnded, type PauseCause, type RunView } from "./runs.ts";

/** A message for a pi's model. The session file records the id of each message, so none is delivered twice. */
export interface Message {
  id: string;
  text: string;
  /** The model reads it after the current `step` or `turn`, and an idle pi wakes. `quiet` starts no request. */
  timing: "step" | "turn" | "quiet";
}

/** An event in a run that is reported to the pi which started the run. */
export type RunNotification = { id: string; wakes: boolean } & (
  | { type: "started" | "ended" }
  | { type: "said" | "answered"; child: ChildView; message: ChildMessageView }
  /** `finished` is a child that was resumed after its run had ended. */
  | { type: "paused" | "interrupted" | "finished"; child: ChildView }
);

/** The pauses that only the user can end, and that the user did not cause. */
const pausesForUser: PauseCause[] = [
  "prompt",
  "silent",
  "backend",
  "environment",
  "stale",
  "gate",
  "pane",
  "branch",
];
/** These pause the whole run until somebody acts, so the lead is woken once and not once for each child. */
const runPauses: PauseCause[] = ["limit", "outage"];

export function answerMessageId(question: string): string {
  return `${question}.answer`;
}

/** Returns a different id for each replay, because a resumed run ends again and that must be reported too. */
export function endedMessageId({ id, replays }: Pick<RunView, "id" | "replays">): string {
  return replays > 0 ? `${id}.${replays}.ended` : `${id}.ended`;
}

export function isEndedMessageId(id: string): boolean {
  return id.endsWith(".ended");
}

export interface Reader {
  canReply: boolean;
  /** No user talks to this pi, so nobody would tell it to resume a child that it has interrupted. */
  isUnattended: boolean;
}

/** Returns every notification that applies to the run in its current state. */
export function notificationsOf(run: RunView, { canReply, isUnattended }: Reader): RunNotification[] {
  const notifications: RunNotification[] = hasEnded(run.state)
    ? []
    : [{ type: "started", id: `${run.id}.started`, wakes: false }];

  for (const child of run.children) {
    for (const message of child.messages) {
      const { id, reason, isOpen, answer } = message;
      const wakes = (isOpen && canReply) || (reason === "needs_attention" && !hasEnded(child.state));

      if (wakes || reason === "progress_update")
        notifications.push({ type: "said", id, wakes, child, message });
      if (answer?.by === "person")
        notifications.push({ type: "answered", id: `${id}.answered`, wakes: false, child, message });
    }

    const { runId, attempt, pause, endedAt = 0 } = child;
    if (pause && pausesForUser.includes(pause.cause))
      notifications.push({ type: "paused", id: `${runId}.${attempt}.${pause.cause}`, wakes: false, child });
    if (pause?.cause === "interrupted" && isUnattended)
      notifications.push({ type: "interrupted", id: `${runId}.${attempt}.interrupted`, wakes: true, child });
    if (endedAt > (run.endedAt ?? Infinity))
      notifications.push({ type: "finished", id: `${runId}.${endedAt}`, wakes: true, child });
  }

  const held =
    run.state === "paused" && run.children.find(({ pause }) => pause && runPauses.includes(pause.cause));
  if (held)
    notifications.push({
      type: "paused",
      id: `${run.id}.paused.${held.pause?.cause}.${run.usage.tokens}`,
      wakes: true,
      child: held,
    });
  return hasEnded(run.state)
    ? [...notifications, { type: "ended", id: endedMessageId(run), wakes: true }]
    : notifications;
}
