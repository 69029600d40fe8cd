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
      // Node fires a timer at once if its delay does not fit 31 bits. Waking early is harmless.
      const timer =
        timeoutMs === undefined ? undefined : setTimeout(resolve, Math.min(timeoutMs, 2 ** 31 - 1));
      this.wake = resolve;
      await promise;
      clearTimeout(timer);
    }
    this.hasRung = false;
  }
}
