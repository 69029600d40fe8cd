import { appendFileSync, renameSync, statSync } from "node:fs";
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
