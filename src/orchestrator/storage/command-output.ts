import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { text } from "node:stream/consumers";
import type { Mask } from "../../base/secrets.ts";
import { plainText } from "../../base/text.ts";

const longestSecretBytes = 16 * 1024;

/** The last of what a command printed, which is where it says what went wrong. */
export async function outputTail(file: string, characters: number, mask: Mask): Promise<string> {
  const { size } = await stat(file);
  // More is read than is kept, so that the cut leaves no part of a secret unmasked.
  const tail = await text(
    createReadStream(file, { start: Math.max(0, size - characters - longestSecretBytes) }),
  );
  return mask(plainText(tail)).slice(-characters).toWellFormed().trim();
}
