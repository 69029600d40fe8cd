import type PQueue from "p-queue";

/** One child's place in its run's concurrency limit. */
export class Slot {
  private readonly queue: PQueue;
  private readonly onGranted: () => void;
  private claim: { isGranted: boolean; release: () => void } | undefined;

  constructor(queue: PQueue, onGranted: () => void) {
    this.queue = queue;
    this.onGranted = onGranted;
  }

  /** Joins the queue on the first call, and says whether the slot is ours yet. */
  take(): boolean {
    if (!this.claim) {
      const { promise: released, resolve: release } = Promise.withResolvers<void>();
      const claim = { isGranted: false, release };
      this.claim = claim;

      void this.queue.add(() => {
        claim.isGranted = true;
        this.onGranted();
        return released;
      });
    }
    return this.claim.isGranted;
  }

  release(): void {
    this.claim?.release();
    this.claim = undefined;
  }
}
