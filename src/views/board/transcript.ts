import { type FileHandle, open } from "node:fs/promises";
import { ifMissing } from "../../base/errors.ts";
import { oneLine, plainText } from "../../base/text.ts";
import {
  blocksOf,
  conversationOf,
  parseEntry,
  proseOf,
  type Spoken,
} from "../../pi-support/session-entries.ts";
import type { TranscriptItem } from "./messages.ts";

const chunkBytes = 256 * 1024;
const pageLines = 60;
/** A page holds no more than this, and a longer line is not read. */
const mostBytes = 1024 * 1024;
const mostCharacters = 20_000;

export interface Page {
  items: TranscriptItem[];
  /** The part of the file that it covers. It ends after a whole line. */
  start: number;
  end: number;
}

/** The last of the lines between two offsets of a session file. It reads from the end, whatever the file's size. */
export async function readPage(sessionFile: string, from: number, to?: number): Promise<Page> {
  const file = await open(sessionFile).catch(ifMissing);
  if (!file) return { items: [], start: from, end: from };

  try {
    const starts: number[] = [];
    for await (const start of lineStarts(file, from, to ?? (await file.stat()).size)) {
      starts.unshift(start);
      if (starts.length > pageLines || (starts.at(-1) as number) - start > mostBytes) break;
    }

    // What follows the last start is a line that pi is still writing, or nothing.
    const lines = starts
      .slice(0, -1)
      .map((start, index) => itemsAt(file, start, starts[index + 1] as number));
    return { items: (await Promise.all(lines)).flat(), start: starts[0] ?? from, end: starts.at(-1) ?? from };
  } finally {
    await file.close();
  }
}

/** Backwards. `from` is one. */
async function* lineStarts(file: FileHandle, from: number, to: number): AsyncIterable<number> {
  const chunk = Buffer.alloc(chunkBytes);

  for (let end = to; end > from; end -= chunkBytes) {
    const position = Math.max(from, end - chunkBytes);
    const { bytesRead } = await file.read(chunk, 0, end - position, position);

    let rest = chunk.subarray(0, bytesRead);
    for (let index = rest.lastIndexOf(10); index >= 0; index = rest.lastIndexOf(10)) {
      yield position + index + 1;
      rest = rest.subarray(0, index);
    }
  }
  yield from;
}

async function itemsAt(file: FileHandle, offset: number, end: number): Promise<TranscriptItem[]> {
  if (end - offset > mostBytes) {
    const text = `An entry of ${Math.round((end - offset) / 2 ** 20)} MiB is too large to show.`;
    return [{ offset, role: "omitted", text }];
  }

  const { buffer } = await file.read(Buffer.alloc(end - offset), { position: offset });
  const entry = parseEntry(buffer.toString());
  return conversationOf(entry ? [entry] : []).map((spoken) => itemOf(spoken, offset));
}

function itemOf({ message }: Spoken, offset: number): TranscriptItem {
  const { role, toolCallId = "", toolName, isError, errorMessage } = message;
  const calls = blocksOf(message)
    .filter(({ type }) => type === "toolCall")
    .map(({ id = "", name = "", arguments: args }) => ({
      id,
      name: oneLine(name, 64),
      gist: oneLine(
        Object.values(args ?? {})
          .filter((value) => typeof value === "string")
          .map((text) => text.slice(0, 160))
          .join(" "),
        160,
      ),
      args: shortened(JSON.stringify(args ?? {}, null, 2)),
    }));

  return {
    offset,
    role: role as TranscriptItem["role"],
    text: shortened([proseOf(message), errorMessage].filter(Boolean).join("\n\n")),
    isError: isError || errorMessage !== undefined,
    calls,
    call: toolName === undefined ? undefined : { id: toolCallId, name: oneLine(toolName, 64) },
  };
}

export function shortened(text: string): string {
  const rest = text.length - mostCharacters;
  return plainText(text.slice(0, mostCharacters)) + (rest > 0 ? `\n\n… and ${rest} more characters.` : "");
}
