import { conversationOf, messageIdsIn, type TranscriptEntry } from "../../pi-support/session-entries.ts";
import { outlivesAbortMs } from "../inbox.ts";
import type { Delegation } from "./delegation.ts";

// pi does not go on by itself, so a letter that it died on would have been shown and never acted on.

const escapeType = "pi-lanes-escaped";

/** The id of the entry with a letter that the model never began to answer, unless the person cut that short. */
function unansweredIn({ context, registry }: Delegation): string | undefined {
  if (registry.all.length === 0) return undefined;

  const branch = context.sessionManager.getBranch() as TranscriptEntry[];
  const since = branch.slice(branch.findLastIndex(({ customType }) => customType === escapeType) + 1);
  const spoken = conversationOf(since).filter(({ message }) => message.stopReason !== "aborted");

  const unread = spoken.slice(
    spoken.findLastIndex(({ message }) => ["user", "assistant"].includes(message.role)) + 1,
  );
  return unread.findLast((entry) => messageIdsIn([entry]).some((id) => !id.endsWith(".started")))?.id;
}

export function repeatUnanswered(delegation: Delegation): void {
  const id = unansweredIn(delegation);
  const text = "pi ended before you had answered the message above. Answer it now.";
  if (id) delegation.inbox.offer("session", [{ id: `${id}.again`, text, timing: "step" }]);
}

/** In the session a hang-up looks like Esc, which is an abort that pi outlives. */
export function witnessEscapes(delegation: Delegation): void {
  const { pi, context } = delegation;

  pi.on("agent_settled", ({ aborted }) => {
    if (!aborted) return;
    setTimeout(() => {
      if (!delegation.isClosed && context.isIdle() && unansweredIn(delegation)) pi.appendEntry(escapeType);
    }, outlivesAbortMs).unref();
  });
}
