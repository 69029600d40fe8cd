import { open } from "node:fs/promises";
import {
  answerOf,
  answerText,
  blocksOf,
  conversationOf,
  handedIn,
  isWithdrawn,
  type PiEntry,
  type PiMessage,
  parseEntry,
} from "../../../../pi-support/session-entries.ts";
import type { Ending } from "../../../domain/child-observation.ts";

const firstWindowBytes = 64 * 1024;
/** An answer may begin before the last message, so this much of the file is searched for its start. */
const answerWindowBytes = 16 * 1024 * 1024;

/** Matches the text that pi saves as a tool's result when its terminal hangs up. */
const hangUp =
  /\bSIGHUP\b|\b(exit|exited with) code 129\b|^(This operation|The operation|Request|Operation) (was )?aborted/;
const abortedTool = /\b(Command|Operation) aborted\s*$/;

/**
 * Returns how the conversation after the byte `promptOffset` ended. Reads a growing window at the end of the file,
 * until the window reaches that byte or holds all that the result needs.
 */
export async function readEnding(
  sessionFile: string,
  promptOffset: number,
  needsStructuredOutput = false,
): Promise<Ending> {
  // pi creates the file with the first message. If the file exists but is unreadable, the next pi reports why.
  const file = await open(sessionFile).catch(() => undefined);
  if (!file) return { type: "unasked" };

  try {
    const { size } = await file.stat();
    for (let window = firstWindowBytes; ; window *= 4) {
      const start = Math.max(Math.min(promptOffset, size), size - window);
      const { buffer } = await file.read(Buffer.alloc(size - start), { position: start });
      // The window may start in the middle of a line. That line does not parse and is skipped.
      const entries = buffer
        .toString()
        .split("\n")
        .flatMap((line) => parseEntry(line) ?? []);
      const ending = endingOf(entries, { isTail: start > promptOffset, needsStructuredOutput });

      // An interruption needs the last finished tool call. An answer needs its start, which may be far back.
      const isComplete =
        ending.type === "interrupted" ? ending.progressAt !== undefined : window >= answerWindowBytes;
      const isEnough = entries.some(isStep) && isComplete;
      if (start <= promptOffset || isEnough) return ending;
    }
  } finally {
    await file.close();
  }
}

function isStep({ message }: PiEntry): boolean {
  return message?.role === "assistant" && message.stopReason !== "aborted" && message.stopReason !== "error";
}

/**
 * Returns how the conversation ended. `isTail` means that these are only the last entries for the prompt, so the prompt
 * itself may come before them. With `needsStructuredOutput`, only an accepted structured output is an answer.
 */
export function endingOf(entries: PiEntry[], { isTail = false, needsStructuredOutput = false } = {}): Ending {
  const messages = conversationOf(entries);
  const last = messages.at(-1);
  if (!last?.message || !(isTail || messages.some(({ message }) => message?.role === "user"))) {
    return { type: "unasked" };
  }

  const value = needsStructuredOutput ? handedIn(entries) : undefined;
  if (value) return { type: "answered", answer: value };

  // Only a live pi can tell whether a provider's error is temporary, so the next attempt repeats the request.
  const answer =
    last.message.stopReason === "error" || isWithdrawn(last, entries) ? undefined : answerOf(last.message);
  if (answer?.state === "failed") return { type: "answered", answer };

  const output = answer && !needsStructuredOutput ? answerText(entries) : "";
  if (output.trim()) return { type: "answered", answer: { state: "complete", output } };

  const step = messages.findLast(isStep);
  const result = messages.findLast(isFinishedCall);
  return {
    type: "interrupted",
    at: Date.parse(last.timestamp ?? ""),
    tools: step?.message ? unfinishedCalls(step.message, messages.slice(messages.indexOf(step))) : [],
    progressAt: result && Date.parse(result.timestamp ?? ""),
  };
}

function isFinishedCall({ message }: PiEntry): boolean {
  if (message?.role !== "toolResult") return false;
  return (
    !message.isError ||
    !blocksOf(message).some(({ text = "" }) => abortedTool.test(text) || hangUp.test(text))
  );
}

function unfinishedCalls(step: PiMessage, later: PiEntry[]): string[] {
  const finished = later.filter(isFinishedCall).map(({ message }) => message?.toolCallId);

  return blocksOf(step)
    .filter(({ type, id = "" }) => type === "toolCall" && !finished.includes(id))
    .map(({ name = "" }) => name);
}
