import { existsSync } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import type { TranscriptItem, TranscriptPage, TranscriptRange } from "../../../../api/transcript.ts";
import {
  blocksOf,
  conversationOf,
  messageText,
  type PiEntry,
  parseEntry,
} from "../../../../pi-support/session-entries.ts";
import { entriesIn } from "../../../../pi-support/session-file.ts";

// Reads pi's session file as a transcript. A cursor is a byte offset into the file.

const chunkBytes = 256 * 1024;
/** A page ends with the line that takes it past this size. */
const pageBytes = 1024 * 1024;
const lastPageLines = 60;

export async function readTranscript(
  file: string,
  { take, after, before }: TranscriptRange,
): Promise<TranscriptPage> {
  // pi creates the file with the first message.
  if (!existsSync(file)) return { items: [], start: after, end: after, hasMore: false };
  return take === "first" ? readFirst(file, after) : readLast(file, after, before);
}

/** An invalid last line may be one that pi is still writing, so the page ends before that line. */
async function readFirst(file: string, after: number): Promise<TranscriptPage> {
  const items: TranscriptItem[] = [];
  let end = after;

  for await (const line of entriesIn(file, after)) {
    items.push(...itemsOf(line.entry, line.start));
    end = line.end;
    if (end - after > pageBytes) break;
  }
  return { items, start: after, end, hasMore: end - after > pageBytes };
}

/** Reads from the end of the range, so the time does not depend on the size of the file. */
async function readLast(path: string, after: number, before: number | undefined): Promise<TranscriptPage> {
  const file = await open(path);
  try {
    const starts: number[] = [];
    const { size } = await file.stat();
    for await (const start of lineStarts(file, after, Math.min(size, before ?? size))) {
      starts.unshift(start);
      if (starts.length > lastPageLines || (starts.at(-1) as number) - start > pageBytes) break;
    }

    // After the last start comes either nothing or a line that pi is still writing.
    const lines = starts
      .slice(0, -1)
      .map((start, index) => readLine(file, start, starts[index + 1] as number));
    const [start = after, end = after] = [starts[0], starts.at(-1)];
    return { items: (await Promise.all(lines)).flat(), start, end, hasMore: start > after };
  } finally {
    await file.close();
  }
}

/** Yields the offset of each line in the range, from the last to the first. `from` counts as the start of a line. */
async function* lineStarts(file: FileHandle, from: number, to: number): AsyncIterable<number> {
  for (let end = to; end > from; end -= chunkBytes) {
    const position = Math.max(from, end - chunkBytes);
    let { buffer: rest } = await file.read(Buffer.alloc(end - position), { position });

    for (let index = rest.lastIndexOf("\n"); index >= 0; index = rest.lastIndexOf("\n")) {
      yield position + index + 1;
      rest = rest.subarray(0, index);
    }
  }
  yield from;
}

async function readLine(file: FileHandle, start: number, end: number): Promise<TranscriptItem[]> {
  if (end - start > pageBytes) {
    const text = `An entry of ${Math.round((end - start) / 2 ** 20)} MiB is too large to show.`;
    return [{ cursor: start, role: "omitted", text, calls: [] }];
  }

  const { buffer } = await file.read(Buffer.alloc(end - start), { position: start });
  const entry = parseEntry(buffer.toString());
  return entry ? itemsOf(entry, start) : [];
}

function itemsOf(entry: PiEntry, cursor: number): TranscriptItem[] {
  return conversationOf([entry]).map(({ timestamp, message }) => {
    const { role, toolCallId = "", toolName, isError, errorMessage } = message;
    return {
      cursor,
      role: role as TranscriptItem["role"],
      at: timestamp,
      text: messageText(message),
      calls: blocksOf(message)
        .filter(({ type }) => type === "toolCall")
        .map(({ id = "", name = "", arguments: args }) => ({ id, name, args })),
      result: toolName === undefined ? undefined : { id: toolCallId, name: toolName, isError },
      error: errorMessage,
    };
  });
}
