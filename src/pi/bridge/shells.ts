import type { ChildProcess } from "node:child_process";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { appendFile } from "node:fs/promises";
import { ownerVariable } from "../../platform/environment.ts";
import { identify, isProcessQuery } from "../../platform/processes.ts";

/**
 * Records the identity of each process that this attempt starts, so that a host can end it after pi has died, even if
 * its environment cannot be read. Returns the function that stops the recording.
 */
export function recordShells(file: string): () => void {
  const owner = process.env[ownerVariable];

  const record = async ({ pid, spawnfile }: ChildProcess): Promise<void> => {
    const identity = pid && !isProcessQuery(spawnfile) && (await identify(pid));
    if (identity) await appendFile(file, `${JSON.stringify(identity)}\n`, { mode: 0o600 });
  };
  const onProcess = (message: unknown): void => {
    // In a pool, each session sees an environment of its own.
    if (process.env[ownerVariable] !== owner) return;

    const { process: started } = message as { process: ChildProcess };
    // If this fails, the host can still find the process by its owner variable.
    started.once("spawn", () => record(started).catch(() => {}));
  };

  subscribe("child_process", onProcess);
  return () => unsubscribe("child_process", onProcess);
}
