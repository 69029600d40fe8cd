import type { Answer } from "./bridge.ts";

// The little that we read of pi's session format. The bridge sees these entries in memory, and recovery
// sees them in the file; both judge them here.

export interface TranscriptMessage {
  role: string;
  content?: string | { type: string; text?: string; id?: string; name?: string }[];
  stopReason?: string;
  errorMessage?: string;
  toolCallId?: string;
  isError?: boolean;
}

export interface TranscriptEntry {
  type: string;
  id?: string;
  timestamp?: string;
  message?: TranscriptMessage;
  /** On a `context_edit`: the entry that pi took out of the conversation. */
  targetId?: string;
}

export function blocksOf(
  message: TranscriptMessage,
): Exclude<TranscriptMessage["content"], string | undefined> {
  return typeof message.content === "string"
    ? [{ type: "text", text: message.content }]
    : (message.content ?? []);
}

/** The answer that an assistant message gives, or `undefined` if it does not end a turn. */
export function answerOf(message: TranscriptMessage): Answer | undefined {
  switch (message.stopReason) {
    case "stop": {
      const texts = blocksOf(message).filter((block) => block.type === "text");
      return { state: "complete", output: texts.map((block) => block.text).join("\n") };
    }
    case "length":
      return {
        state: "failed",
        error:
          "The model's answer was cut off at its output limit. Resume the child and ask for less at once.",
      };
    case "error":
      return {
        state: "failed",
        error: `The model's provider answered with an error: ${message.errorMessage ?? "(no message)"}. Mend that, then retry the run or resume the child.`,
      };
    default:
      return undefined;
  }
}

/** pi takes a failed answer out of the conversation when it is about to try again. */
export function isWithdrawn(answer: TranscriptEntry, entries: TranscriptEntry[]): boolean {
  return entries.some(({ type, targetId }) => type === "context_edit" && targetId === answer.id);
}
