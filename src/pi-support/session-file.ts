import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { type PiEntry, parseEntry } from "./session-entries.ts";

/** Reads a session file from an offset, one entry at a time. `end` is the offset of the line break. */
export async function* entriesIn(
  file: string,
  from = 0,
): AsyncIterable<{ entry: PiEntry; line: string; start: number; end: number }> {
  // latin1 has one character for each byte. Lengths are then offsets, and a U+2028 in a message does not end a line.
  const input = createReadStream(file, { start: from, encoding: "latin1" });
  const lines = createInterface(input);
  let start = from;

  try {
    for await (const bytes of lines) {
      const line = Buffer.from(bytes, "latin1").toString();
      const entry = parseEntry(line);
      if (entry) yield { entry, line, start, end: start + bytes.length };
      start += bytes.length + 1;
    }
  } finally {
    // A read that is still under way may yet fail, and an error with no listener would end the process.
    lines.on("error", () => {});
    input.on("error", () => {}).destroy();
  }
}
