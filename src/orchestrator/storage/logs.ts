import { appendFileSync, renameSync, statSync } from "node:fs";
import { hostLogFile } from "../../platform/project.ts";
import { mainLogFile, warmProcessLogFile } from "./layout.ts";

const mostBytes = 1024 * 1024;

/** The log that all of a project's hosts share. */
export function writeHostLog(store: string, message: string): void {
  const file = hostLogFile(store);

  try {
    rotate(file);
    appendFileSync(file, `${new Date().toISOString()} [${process.pid}] ${message}\n`, { mode: 0o600 });
  } catch {
    // The journal is on the same disk, and reports it.
  }
}

/** Other processes write these, and know no limit. */
export function rotateStderrLogs(store: string): void {
  rotate(warmProcessLogFile(store));
  rotate(mainLogFile(store));
}

/** A full log takes the place of the one before it. */
function rotate(file: string): void {
  if ((statSync(file, { throwIfNoEntry: false })?.size ?? 0) > mostBytes) renameSync(file, `${file}.old`);
}
