import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { text } from "node:stream/consumers";
import type { Mask } from "../../base/secrets.ts";
import { plainText } from "../../base/text.ts";

const longestSecretBytes = 16 * 1024;

/** Reads the end of a command's output, where the command usually says what went wrong. */
export async function outputTail(file: string, characters: number, mask: Mask): Promise<string> {
  const { size } = await stat(file);
  // We read more than we keep, so that a secret which crosses the cut is still masked.
  const tail = await text(
    createReadStream(file, { start: Math.max(0, size - characters - longestSecretBytes) }),
  );
  return mask(plainText(tail)).slice(-characters).toWellFormed().trim();
}
