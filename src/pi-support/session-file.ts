import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { parseEntry, type TranscriptEntry } from "./session-entries.ts";

/** A session file from an offset on, one entry at a time, each with the offset of its end. */
export async function* entriesIn(
  file: string,
  from = 0,
): AsyncIterable<{ entry: TranscriptEntry; line: string; start: number; end: number }> {
  // One character for each byte: lengths are then offsets, and no U+2028 in a message is taken for a line's end.
  const input = createReadStream(file, { start: from, encoding: "latin1" });
  let start = from;

  try {
    for await (const bytes of createInterface(input)) {
      const line = Buffer.from(bytes, "latin1").toString();
      const entry = parseEntry(line);
      if (entry) yield { entry, line, start, end: start + bytes.length };
      start += bytes.length + 1;
    }
  } finally {
    input.destroy();
  }
}
