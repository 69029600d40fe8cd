import { combineAnswers } from "../api/answers.ts";
import type { Answer } from "../api/bridge.ts";
import { contactTool, delegationTools, handInTool } from "../api/child-tools.ts";
import { isEndedMessageId } from "../api/notifications.ts";
import type { Json } from "../base/json.ts";

// The little that we read of pi's session format. The bridge sees these entries in memory, and recovery
// sees them in the file; both judge them here.

/** The `customType` of a letter that calls for an answer, and of a quiet one. */
export const messageType = "pi-lanes";
export const noteType = "pi-lanes-note";

/** On a letter, or on the result of a tool that gave letters in their place. */
export interface MessageDetails {
  /** The ids of the messages. Saved sessions hold this name. */
  letters?: string[];
}

export interface TranscriptMessage {
  role: string;
  content?: string | { type: string; text?: string; id?: string; name?: string; arguments?: Json }[];
  stopReason?: string;
  errorMessage?: string;
  toolCallId?: string;
  toolName?: string;
  isError?: boolean;
  details?: { value?: Json } & MessageDetails;
}

export interface TranscriptEntry {
  type: string;
  id?: string;
  timestamp?: string;
  message?: TranscriptMessage;
  /** On a `context_edit`: the entry that pi took out of the conversation. */
  targetId?: string;
  /** On a `custom_message`. */
  customType?: string;
  content?: TranscriptMessage["content"];
  details?: MessageDetails;
  /** On a `custom` entry. */
  data?: unknown;
}

export function parseEntry(line: string): TranscriptEntry | undefined {
  try {
    const entry = JSON.parse(line) as TranscriptEntry | null;
    return entry?.type ? entry : undefined;
  } catch {
    // A crash may have torn any line.
    return undefined;
  }
}

export type Spoken = TranscriptEntry & { message: TranscriptMessage };

/** The entries that make up the conversation, with a letter as a message of its own role. */
export function conversationOf(entries: TranscriptEntry[]): Spoken[] {
  return entries
    .map((entry) =>
      entry.customType === messageType
        ? { ...entry, message: { role: "message", content: entry.content } }
        : entry,
    )
    .filter((entry): entry is Spoken =>
      ["user", "message", "assistant", "toolResult"].includes(entry.message?.role ?? ""),
    );
}

/** The ids of the letters that these entries hold. */
export function messageIdsIn(entries: TranscriptEntry[]): string[] {
  const ours: unknown[] = [messageType, noteType, contactTool, ...Object.values(delegationTools)];

  return entries.flatMap(({ customType, details, message }) =>
    ours.includes(customType ?? message?.toolName) ? ((details ?? message?.details)?.letters ?? []) : [],
  );
}

/** What has happened since the child was last told something. */
export function sinceLastAsked(entries: TranscriptEntry[]): TranscriptEntry[] {
  return entries.slice(
    entries.findLastIndex(
      ({ message, customType }) => message?.role === "user" || customType === messageType,
    ) + 1,
  );
}

export function proseOf(message: TranscriptMessage): string {
  return blocksOf(message)
    .filter(({ type }) => type === "text")
    .map(({ text }) => text)
    .join("\n");
}

/** The answer of a child that has had a value accepted since it was last told something. */
export function handedIn(entries: TranscriptEntry[]): Answer | undefined {
  const messages = sinceLastAsked(entries).flatMap(({ message }) => message ?? []);
  const value = messages.findLast(({ toolName, isError }) => toolName === handInTool && !isError)?.details
    ?.value;
  if (value === undefined) return undefined;

  // A child that was reminded to hand in its value wrote its answer before the reminder.
  const steps = messages.filter(({ role }) => role === "assistant");
  const prose = steps.filter((step) => step.stopReason === "stop" || step === steps.at(-1)).map(proseOf);
  const output = prose.reduce(combineAnswers, "").trim() || JSON.stringify(value, null, 2);
  return { state: "complete", output, structuredOutput: value };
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
    case "stop":
      return { state: "complete", output: proseOf(message) };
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

/** The answer in the entries of one prompt, which is not always the last message. It is empty if there is none. */
export function answerText(entries: TranscriptEntry[]): string {
  // What a child says before it hears from its own runs is only that it waits for them.
  const isRunNotification = (entry: TranscriptEntry): boolean => messageIdsIn([entry]).some(isEndedMessageId);

  return entries
    .slice(entries.findLastIndex(isRunNotification) + 1)
    .flatMap(({ message }) => (message?.stopReason === "stop" ? proseOf(message) : []))
    .reduce(combineAnswers, "");
}

/** pi takes a failed answer out of the conversation when it is about to try again. */
export function isWithdrawn(answer: TranscriptEntry, entries: TranscriptEntry[]): boolean {
  return entries.some(({ type, targetId }) => type === "context_edit" && targetId === answer.id);
}
