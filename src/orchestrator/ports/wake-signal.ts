import { limits } from "../../base/limits.ts";
import type { Clock } from "./clock.ts";

/** Wakes one waiting loop. A ring that comes while the loop is busy is kept for its next wait. */
export class Doorbell {
  private readonly clock: Clock;
  private hasRung = false;
  private wake: (() => void) | undefined;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  ring(): void {
    this.hasRung = true;
    this.wake?.();
  }

  async wait(timeoutMs?: number): Promise<void> {
    if (!this.hasRung) {
      const { promise, resolve } = Promise.withResolvers<void>();
      // Waking early is harmless.
      const cancel =
        timeoutMs === undefined ? undefined : this.clock.after(Math.min(timeoutMs, limits.timerMs), resolve);
      this.wake = resolve;
      await promise;
      cancel?.();
    }
    this.hasRung = false;
  }
}
