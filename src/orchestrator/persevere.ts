import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, messageOf } from "../protocol/errors.ts";
import { unwritableStore } from "../protocol/runtime.ts";
import type { Services } from "./services.ts";
import type { Run } from "./store/runs.ts";

const firstDelayMs = 250;
const longestDelayMs = 5000;
const mendedAfterMs = 1000;

/** A failure of the disk under us, which says nothing about the work that met it. */
export function isStoreFailure(error: unknown): boolean {
  return hasCode(error, "store_unwritable", "host_unreachable", "ENOSPC", "EDQUOT", "EROFS", "EFBIG");
}

/**
 * Tries a step until it works, and shows the run as paused meanwhile. The step must start from what the
 * journal says, as after a crash. Rejects only when the host closes.
 */
export async function persevere<Value>(
  services: Services,
  run: Run,
  step: () => Promise<Value>,
): Promise<Value> {
  const { closing, project, log } = services;

  const clear = (): void => run.setTrouble(step, undefined);

  for (let delay = firstDelayMs; ; delay = Math.min(delay * 2, longestDelayMs)) {
    closing.throwIfAborted();
    // A step may go on for hours. The trouble is over once it has outlasted its start.
    const mended = delay > firstDelayMs ? setTimeout(clear, mendedAfterMs).unref() : undefined;

    try {
      const value = await step().finally(() => clearTimeout(mended));
      clear();
      return value;
    } catch (error) {
      closing.throwIfAborted();
      const isRaw = isStoreFailure(error) && !hasCode(error, "store_unwritable");
      const message = messageOf(isRaw ? unwritableStore(project.store, error) : error);
      if (delay === firstDelayMs) log(`Run ${run.id} is held up: ${(error as Error).stack}`);

      run.setTrouble(step, `${message} The run goes on by itself once this is mended.`);
      await sleep(delay, undefined, { signal: closing });
    }
  }
}
