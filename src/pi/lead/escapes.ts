import { setTimeout as sleep } from "node:timers/promises";
import { conversationOf, messageIdsIn, type PiEntry } from "../../pi-support/session-entries.ts";
import { outlivesAbortMs } from "../inbox.ts";
import type { Delegation } from "./delegation.ts";

// pi does not continue after a restart, so the model would never act on a message that arrived just before a crash.

const escapeType = "pi-lanes-escaped";

/** Returns the id of the last message entry that the model never began to answer, unless the user pressed Esc. */
function unansweredIn({ context, registry }: Delegation): string | undefined {
  if (registry.all.length === 0) return undefined;

  const branch = context.sessionManager.getBranch() as PiEntry[];
  const since = branch.slice(branch.findLastIndex(({ customType }) => customType === escapeType) + 1);
  const spoken = conversationOf(since).filter(({ message }) => message.stopReason !== "aborted");

  const unread = spoken.slice(
    spoken.findLastIndex(({ message }) => ["user", "assistant"].includes(message.role)) + 1,
  );
  return unread.findLast((entry) => messageIdsIn([entry]).some((id) => !id.endsWith(".started")))?.id;
}

export function remindOfUnansweredMessage(delegation: Delegation): void {
  const id = unansweredIn(delegation);
  const text = "pi ended before you had answered the message above. Answer it now.";
  if (id) delegation.inbox.offer("session", [{ id: `${id}.again`, text, timing: "step" }]);
}

/** Records each Esc. In the session file a closed terminal looks the same, but pi only keeps running after Esc. */
export function recordEscKeyPresses(delegation: Delegation): void {
  const { pi, context } = delegation;

  pi.on("agent_settled", ({ aborted }) => {
    if (!aborted) return;
    setTimeout(() => {
      if (!delegation.isClosed && context.isIdle() && unansweredIn(delegation)) pi.appendEntry(escapeType);
    }, outlivesAbortMs).unref();
  });
}

/** Stops the run that the user was waiting for if the abort was Esc. If the terminal was closed, the run continues. */
export async function stopIfEscaped(delegation: Delegation, run: string): Promise<void> {
  const { pi } = delegation;
  let hasOtherCause = false;
  const note = (): undefined => {
    hasOtherCause = true;
  };
  // These events also abort the turn.
  const stops = [
    pi.on("session_before_compact", note),
    pi.on("session_compact_failed", note),
    pi.on("session_before_tree", note),
  ];

  await sleep(outlivesAbortMs);
  if (delegation.isClosed) return;
  for (const stop of stops) stop();
  if (hasOtherCause) return;

  delegation.watcher.mute(run);
  await delegation.watcher.call("run.stop", { run });
}
