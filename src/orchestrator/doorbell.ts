import { limits } from "../protocol/limits.ts";

/** Wakes one waiting loop. A ring that comes while the loop is busy is kept for its next wait. */
export class Doorbell {
  private hasRung = false;
  private wake: (() => void) | undefined;

  ring(): void {
    this.hasRung = true;
    this.wake?.();
  }

  async wait(timeoutMs?: number): Promise<void> {
    if (!this.hasRung) {
      const { promise, resolve } = Promise.withResolvers<void>();
      // Waking early is harmless.
      const timer =
        timeoutMs === undefined ? undefined : setTimeout(resolve, Math.min(timeoutMs, limits.timerMs));
      this.wake = resolve;
      await promise;
      clearTimeout(timer);
    }
    this.hasRung = false;
  }
}
