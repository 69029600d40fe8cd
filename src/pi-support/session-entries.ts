import { combineAnswers } from "../api/answers.ts";
import type { Answer } from "../api/bridge.ts";
import { contactTool, delegationTools, handInTool } from "../api/child-tools.ts";
import { isEndedMessageId } from "../api/notifications.ts";
import type { Json } from "../base/json.ts";

// The parts of pi's session format that we read. The bridge sees these entries in memory, and recovery reads them from
// the file. Both use the functions here, so they reach the same result.

/** The `customType` of a message that needs an answer, and of a quiet message. */
export const messageType = "pi-lanes";
export const noteType = "pi-lanes-note";

/** The details of one of our messages, or of a tool result that delivered messages. */
export interface MessageDetails {
  /** The ids of the messages. Saved sessions hold this name. */
  letters?: string[];
}

export interface PiMessage {
  role: string;
  content?: string | { type: string; text?: string; id?: string; name?: string; arguments?: Json }[];
  stopReason?: string;
  errorMessage?: string;
  toolCallId?: string;
  toolName?: string;
  isError?: boolean;
  details?: { value?: Json } & MessageDetails;
}

export interface PiEntry {
  type: string;
  id?: string;
  timestamp?: string;
  message?: PiMessage;
  /** On a `context_edit`: the entry that pi removed from the conversation. */
  targetId?: string;
  /** On a `custom_message`. */
  customType?: string;
  content?: PiMessage["content"];
  details?: MessageDetails;
  /** On a `custom` entry. */
  data?: unknown;
}

export function parseEntry(line: string): PiEntry | undefined {
  try {
    const entry = JSON.parse(line) as PiEntry | null;
    return entry?.type ? entry : undefined;
  } catch {
    // A crash may have torn any line.
    return undefined;
  }
}

export type ConversationEntry = PiEntry & { message: PiMessage };

/** Returns the entries that make up the conversation. A message from Pi Lanes gets the role `message`. */
export function conversationOf(entries: PiEntry[]): ConversationEntry[] {
  return entries
    .map((entry) =>
      entry.customType === messageType
        ? { ...entry, message: { role: "message", content: entry.content } }
        : entry,
    )
    .filter((entry): entry is ConversationEntry =>
      ["user", "message", "assistant", "toolResult"].includes(entry.message?.role ?? ""),
    );
}

/** Returns the ids of the Pi Lanes messages in these entries. */
export function messageIdsIn(entries: PiEntry[]): string[] {
  const ours: unknown[] = [messageType, noteType, contactTool, ...Object.values(delegationTools)];

  return entries.flatMap(({ customType, details, message }) =>
    ours.includes(customType ?? message?.toolName) ? ((details ?? message?.details)?.letters ?? []) : [],
  );
}

/** Returns the entries after the child's last prompt or message. */
export function sinceLastAsked(entries: PiEntry[]): PiEntry[] {
  return entries.slice(
    entries.findLastIndex(
      ({ message, customType }) => message?.role === "user" || customType === messageType,
    ) + 1,
  );
}

export function messageText(message: PiMessage): string {
  return blocksOf(message)
    .filter(({ type }) => type === "text")
    .map(({ text }) => text)
    .join("\n");
}

/** Returns the child's answer if a structured output was accepted after its last prompt or message. */
export function handedIn(entries: PiEntry[]): Answer | undefined {
  const messages = sinceLastAsked(entries).flatMap(({ message }) => message ?? []);
  const value = messages.findLast(({ toolName, isError }) => toolName === handInTool && !isError)?.details
    ?.value;
  if (value === undefined) return undefined;

  // A child that was reminded to hand in its value wrote its answer before the reminder.
  const steps = messages.filter(({ role }) => role === "assistant");
  const prose = steps.filter((step) => step.stopReason === "stop" || step === steps.at(-1)).map(messageText);
  const output = prose.reduce(combineAnswers, "").trim() || JSON.stringify(value, null, 2);
  return { state: "complete", output, structuredOutput: value };
}

export function blocksOf(message: PiMessage): Exclude<PiMessage["content"], string | undefined> {
  return typeof message.content === "string"
    ? [{ type: "text", text: message.content }]
    : (message.content ?? []);
}

/** Returns the answer in an assistant message, or `undefined` if the message does not end a turn. */
export function answerOf(message: PiMessage): Answer | undefined {
  switch (message.stopReason) {
    case "stop":
      return { state: "complete", output: messageText(message) };
    case "length":
      return {
        state: "failed",
        error:
          "The model's answer was cut off at its output limit. Resume the child and ask for less at once.",
      };
    case "error":
      return {
        state: "failed",
        error: `The model's provider answered with an error: ${message.errorMessage ?? "(no message)"}. Fix that, then retry the run or resume the child.`,
      };
    default:
      return undefined;
  }
}

/** Returns the answer in the entries of one prompt, or "" if there is none. It is not always the last message. */
export function answerText(entries: PiEntry[]): string {
  // Before a child gets the results of its own runs, it only says that it is waiting for them.
  const isRunNotification = (entry: PiEntry): boolean => messageIdsIn([entry]).some(isEndedMessageId);

  return entries
    .slice(entries.findLastIndex(isRunNotification) + 1)
    .flatMap(({ message }) => (message?.stopReason === "stop" ? messageText(message) : []))
    .reduce(combineAnswers, "");
}

/** Returns whether pi removed a failed answer from the conversation, which it does before it tries again. */
export function isWithdrawn(answer: PiEntry, entries: PiEntry[]): boolean {
  return entries.some(({ type, targetId }) => type === "context_edit" && targetId === answer.id);
}
