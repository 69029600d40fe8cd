import { open } from "node:fs/promises";
import {
  answerOf,
  answerText,
  blocksOf,
  conversationOf,
  handedIn,
  isWithdrawn,
  parseEntry,
  type TranscriptEntry,
  type TranscriptMessage,
} from "../../../../pi-support/session-entries.ts";
import type { Ending } from "../../../domain/child-observation.ts";

const firstWindowBytes = 64 * 1024;
/** The answer may begin in an earlier message than the last, so this much is read for it. */
const answerWindowBytes = 16 * 1024 * 1024;

/** What a hang-up leaves in place of a tool's result. */
const hangUp =
  /\bSIGHUP\b|\b(exit|exited with) code 129\b|^(This operation|The operation|Request|Operation) (was )?aborted/;
const abortedTool = /\b(Command|Operation) aborted\s*$/;

/** Reads back from the end of the file, no further than the last finished step or than `offset`. */
export async function readEnding(sessionFile: string, offset: number, wantsValue = false): Promise<Ending> {
  // pi makes the file with the first message. If it is there and cannot be read, the next pi will say why.
  const file = await open(sessionFile).catch(() => undefined);
  if (!file) return { type: "unasked" };

  try {
    const { size } = await file.stat();
    for (let window = firstWindowBytes; ; window *= 4) {
      const start = Math.max(Math.min(offset, size), size - window);
      const { buffer } = await file.read(Buffer.alloc(size - start), { position: start });
      // The window starts in the middle of a line, which is then no entry.
      const entries = buffer
        .toString()
        .split("\n")
        .flatMap((line) => parseEntry(line) ?? []);
      const ending = endingOf(entries, { isTail: start > offset, wantsValue });

      const hasAll =
        ending.type === "interrupted" ? ending.progressAt !== undefined : window >= answerWindowBytes;
      const isEnough = entries.some(isStep) && hasAll;
      if (start <= offset || isEnough) return ending;
    }
  } finally {
    await file.close();
  }
}

function isStep({ message }: TranscriptEntry): boolean {
  return message?.role === "assistant" && message.stopReason !== "aborted" && message.stopReason !== "error";
}

/**
 * `isTail` says that the entries are only the last of the brief's, so the question may lie before them. A child
 * that `wantsValue` has not answered until one is accepted.
 */
export function endingOf(entries: TranscriptEntry[], { isTail = false, wantsValue = false } = {}): Ending {
  const messages = conversationOf(entries);
  const last = messages.at(-1);
  if (!last?.message || !(isTail || messages.some(({ message }) => message?.role === "user"))) {
    return { type: "unasked" };
  }

  const value = wantsValue ? handedIn(entries) : undefined;
  if (value) return { type: "answered", answer: value };

  // Only a live pi can tell whether a provider's error is temporary, so the next attempt meets that error again.
  const answer =
    last.message.stopReason === "error" || isWithdrawn(last, entries) ? undefined : answerOf(last.message);
  if (answer?.state === "failed") return { type: "answered", answer };

  const output = answer && !wantsValue ? answerText(entries) : "";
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

function isFinishedCall({ message }: TranscriptEntry): boolean {
  if (message?.role !== "toolResult") return false;
  return (
    !message.isError ||
    !blocksOf(message).some(({ text = "" }) => abortedTool.test(text) || hangUp.test(text))
  );
}

function unfinishedCalls(step: TranscriptMessage, later: TranscriptEntry[]): string[] {
  const finished = later.filter(isFinishedCall).map(({ message }) => message?.toolCallId);

  return blocksOf(step)
    .filter(({ type, id = "" }) => type === "toolCall" && !finished.includes(id))
    .map(({ name = "" }) => name);
}
