/** Time and timers. The simulator supplies a clock that jumps to the next timer, so a wait of hours takes no time. */
export interface Clock {
  /** Milliseconds since 1970. This value can jump, for example when the machine wakes from sleep. */
  now(): number;
  /** Milliseconds since an arbitrary start. This value never goes backwards, so use it to measure a wait. */
  elapsed(): number;
  /** Calls back once after the delay, and returns a cancel function. The timer does not keep the process alive. */
  after(ms: number, callback: () => void): () => void;
}

/** Resolves after the delay. Rejects with the signal's reason if the signal aborts first. */
export function sleep(clock: Clock, ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const onAbort = (): void => {
      cancel();
      reject(signal.reason);
    };
    const cancel = clock.after(ms, () => {
      signal.removeEventListener("abort", onAbort);
      resolve();
    });
    signal.addEventListener("abort", onAbort, { once: true });
  });
}

/** Calls back at each interval until the signal aborts. */
export function repeat(clock: Clock, ms: number, signal: AbortSignal, callback: () => void): void {
  const tick = (): void => {
    cancel = clock.after(ms, tick);
    callback();
  };
  let cancel = clock.after(ms, tick);
  signal.addEventListener("abort", () => cancel());
}

/** Returns a signal that aborts after the delay. */
export function timeoutSignal(clock: Clock, ms: number): AbortSignal {
  const controller = new AbortController();
  clock.after(ms, () => controller.abort());
  return controller.signal;
}
