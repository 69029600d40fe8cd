import { delegationTools } from "../../api/child-tools.ts";
import { endedMessageId, notificationsOf } from "../../api/notifications.ts";
import { toolsOf } from "../domain/child-abilities.ts";
import type { Awaited } from "../domain/child-observation.ts";
import { isPaused, isSettled, isWaiting, openQuestions, queuedSteers } from "../domain/state.ts";
import { providerPause } from "../state/holds.ts";
import type { RunChild } from "../state/run.ts";
import { runView } from "../state/views.ts";
import type { Pause } from "../storage/schemas/entries.ts";

const question: Pause = { cause: "question", message: "It is waiting for the answer to its question." };
const nested: Pause = {
  cause: "nested",
  message: "It is waiting for runs that it started, and they are paused.",
};

export function awaitedBy({ run, child }: RunChild): Awaited | undefined {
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
