/** A caller of `sleptSince` must read the clock at least this often. */
export const heartbeatMs = 10_000;

/** Returns how long the machine slept, judging by a jump of the clock. Sleep does not count against a deadline. */
export function sleptSince(lastLook: number, now: number): number {
  const gap = now - lastLook;
  return gap > 3 * heartbeatMs ? gap : 0;
}

/**
 * Calls back once the machine has been awake for this long, and returns the function that cancels that. A plain timer
 * would also count the time for which a Mac sleeps.
 */
export function afterAwakeTime(ms: number, callback: () => void): () => void {
  let timer: NodeJS.Timeout;

  const wait = (leftMs: number): void => {
    const [startedAt, stepMs] = [Date.now(), Math.min(leftMs, heartbeatMs)];
    timer = setTimeout(() => {
      const stillLeftMs = sleptSince(startedAt, Date.now()) > 0 ? leftMs : leftMs - stepMs;
      if (stillLeftMs > 0) wait(stillLeftMs);
      else callback();
    }, stepMs).unref();
  };
  wait(ms);
  return () => clearTimeout(timer);
}
