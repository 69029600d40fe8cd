import { appendFileSync, renameSync, statSync } from "node:fs";
import { hostLogFile } from "../protocol/project.ts";

const mostBytes = 1024 * 1024;

/** The log that all of a project's hosts share. It keeps the last megabyte or two. */
export function writeHostLog(store: string, message: string): void {
  const file = hostLogFile(store);

  try {
    if ((statSync(file, { throwIfNoEntry: false })?.size ?? 0) > mostBytes) renameSync(file, `${file}.old`);
    appendFileSync(file, `${new Date().toISOString()} [${process.pid}] ${message}\n`, { mode: 0o600 });
  } catch {
    // The journal is on the same disk, and reports it.
  }
}
