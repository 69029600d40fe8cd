import { inspect } from "node:util";
import { hasCode, isStoreFailure, LanesError, messageOf } from "../../base/errors.ts";
import { unwritableStore } from "../../platform/runtime.ts";
import { sleep } from "../ports/clock.ts";
import type { Run } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import { describeBug, failRun, forceRunToEnd } from "./fail-run.ts";

const firstDelayMs = 250;
const longestDelayMs = 5000;
const clearErrorAfterMs = 1000;

/** Returns whether the cause is outside our code, such as a disk or a process, so that the user or time can fix it. */
function isRecoverable(error: unknown): boolean {
  if (error instanceof LanesError) return !hasCode(error, "internal", "not_found", "record_damaged");
  // Node sets `syscall` on the error of a system call, and `cmd` on that of a program.
  return isStoreFailure(error) || (error instanceof Error && ("syscall" in error || "cmd" in error));
}

/**
 * Runs a step of a run. The step may be called again at any point, so it must read what is left to do from the run's
 * state. Rejects only when the host closes.
 *
 * After a recoverable error the step is retried until it works, and the run is shown as paused meanwhile. Any other
 * error is a bug, and fails the run. If the run was already ending, the bug also blocks that, so the run is forced to
 * end. This function then resolves to `undefined`, and the run's state shows the caller that nothing is left to do.
 */
export async function runStep<Value>(
  services: Services,
  run: Run,
  step: () => Promise<Value>,
): Promise<Value> {
  const { closing } = services;

  while (true) {
    const { length: entriesBefore, ending } = run.state;
    try {
      return await retryWithBackoff(services, run, step);
    } catch (error) {
      logBug(services, run, error);
      const bug = describeBug(services, error);
      const endRun = async (): Promise<void> =>
        ending ? forceRunToEnd(services, run, bug) : failRun(run, bug);

      run.setBlockingError(step, bug);
      const hasWorked = await retryWithBackoff(services, run, endRun).then(
        () => true,
        (second: unknown) => logBug(services, run, second),
      );
      const isStuck = !hasWorked || run.state.length === entriesBefore;

      // Only a new entry, such as the user's Stop, can give the step another result.
      const entriesAfter = run.state.length;
      if (isStuck) await run.until(() => run.state.length > entriesAfter, closing);
      run.setBlockingError(step, undefined);
      if (ending && !isStuck) return undefined as Value;
    }
  }
}

/** Logs a bug. Throws instead if the host is closing, because closing makes any step fail. */
function logBug({ closing, log }: Services, run: Run, error: unknown): void {
  closing.throwIfAborted();
  log(`Run ${run.id} hit an internal error: ${inspect(error)}`);
}

async function retryWithBackoff<Value>(
  services: Services,
  run: Run,
  step: () => Promise<Value>,
): Promise<Value> {
  const { clock, closing, project, log } = services;
  const clear = (): void => run.setBlockingError(step, undefined);

  for (let delay = firstDelayMs; ; delay = Math.min(delay * 2, longestDelayMs)) {
    closing.throwIfAborted();
    // A step may take hours, so the blocking error is cleared once the retried step has run for a moment.
    const cancelClear = delay > firstDelayMs ? clock.after(clearErrorAfterMs, clear) : undefined;

    try {
      const value = await step().finally(cancelClear);
      clear();
      return value;
    } catch (error) {
      closing.throwIfAborted();
      if (!isRecoverable(error)) {
        clear();
        throw error;
      }

      const needsAdvice = isStoreFailure(error) && !hasCode(error, "store_unwritable");
      const message = messageOf(needsAdvice ? unwritableStore(project.store, error) : error);
      if (delay === firstDelayMs) log(`Run ${run.id} is held up: ${inspect(error)}`);

      run.setBlockingError(step, `${message} The run continues by itself once this is fixed.`);
      await sleep(clock, delay, closing);
    }
  }
}
