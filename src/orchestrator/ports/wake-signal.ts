import { limits } from "../../base/limits.ts";
import type { Clock } from "./clock.ts";

/** Wakes one waiting loop. If the loop is busy when it is notified, its next wait returns at once. */
export class WakeSignal {
  private readonly clock: Clock;
  private wasNotified = false;
  private wake: (() => void) | undefined;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  notify(): void {
    this.wasNotified = true;
    this.wake?.();
  }

  async wait(timeoutMs?: number): Promise<void> {
    if (!this.wasNotified) {
      const { promise, resolve } = Promise.withResolvers<void>();
      // A very long delay is cut to the timer's limit, because waking early is harmless.
      const cancel =
        timeoutMs === undefined ? undefined : this.clock.after(Math.min(timeoutMs, limits.timerMs), resolve);
      this.wake = resolve;
      await promise;
      cancel?.();
    }
    this.wasNotified = false;
  }
}
