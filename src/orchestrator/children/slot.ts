import type PQueue from "p-queue";

/** One child's place in the concurrency limit of its run, and of each enclosing run. */
export class Slot {
  private readonly queues: PQueue[];
  private readonly onGranted: () => void;
  private claim: { isGranted: boolean; release: () => void } | undefined;

  /** The queue of the child's own run comes first. */
  constructor(queues: PQueue[], onGranted: () => void) {
    this.queues = queues;
    this.onGranted = onGranted;
  }

  get isHeld(): boolean {
    return this.claim?.isGranted ?? false;
  }

  /**
   * Joins the queues on the first call, and returns whether the slot has been granted. Deeper children go first, and
   * then children that have already begun, so that few processes are left waiting.
   */
  take({ hasBegun }: { hasBegun: boolean }): boolean {
    if (!this.claim) {
      const { promise: released, resolve: release } = Promise.withResolvers<void>();
      const claim = { isGranted: false, release };
      const priority = 2 * this.queues.length + Number(hasBegun);
      this.claim = claim;

      const enter = async ([queue, ...outer]: PQueue[]): Promise<void> => {
        if (this.claim !== claim) return;
        if (queue) return queue.add(() => Promise.race([enter(outer), released]), { priority });

        claim.isGranted = true;
        this.onGranted();
        return released;
      };
      void enter(this.queues);
    }
    return this.claim.isGranted;
  }

  release(): void {
    this.claim?.release();
    this.claim = undefined;
  }
}
