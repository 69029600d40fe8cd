import { appendFileSync, createReadStream, renameSync, statSync } from "node:fs";
import { stat } from "node:fs/promises";
import { text } from "node:stream/consumers";
import type { Mask } from "../../base/secrets.ts";
import { plainText } from "../../base/text.ts";
import { hostLogFile } from "../../platform/project.ts";
import { mainLogFile, warmProcessLogFile } from "./layout.ts";

const maxLogBytes = 1024 * 1024;

/** Appends to the log that all of a project's hosts share. */
export function writeHostLog(store: string, message: string): void {
  const file = hostLogFile(store);

  try {
    rotate(file);
    appendFileSync(file, `${new Date().toISOString()} [${process.pid}] ${message}\n`, { mode: 0o600 });
  } catch {
    // Logging must not fail its caller. The journal is on the same disk, and reports a full or broken disk.
  }
}

/** Rotates the logs that other processes write without any size limit. */
export function rotateStderrLogs(store: string): void {
  rotate(warmProcessLogFile(store));
  rotate(mainLogFile(store));
}

/** Renames a full log to `.old`, which replaces the previous full log. */
function rotate(file: string): void {
  if ((statSync(file, { throwIfNoEntry: false })?.size ?? 0) > maxLogBytes) renameSync(file, `${file}.old`);
}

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
