import type { AttemptStart, PoolKey } from "../../ports/executor.ts";
import type { AttemptHandle } from "../../ports/terminal.ts";

/**
 * A place on this machine where attempts run: a terminal or the pool. An attempt that has a process of its own is ended
 * by ending that process, and its terminal closes with it.
 */
export interface Backend {
  /** The reason to show when a child is restarted because this backend crashed. */
  readonly lossReason: string;

  /** Returns what must happen before an attempt can start, if anything must. */
  obstacle?(): string | undefined;

  start(handle: AttemptHandle, start: AttemptStart): Promise<void>;

  warmUp?(poolKey: PoolKey, spares: number): void;

  /** Set if attempts share a process. That process may be ended only if an attempt refuses to leave it. */
  readonly sharing?: {
    hasLeft(handle: AttemptHandle): boolean;
    askToLeave(handle: AttemptHandle): void;
  };

  /** Returns whether a launcher that has not redeemed its ticket can still do so. */
  holds(handle: AttemptHandle): Promise<boolean>;

  /** Returns whether the terminal or pool of an exited attempt still exists, and so did not cause the exit. */
  outlived(handle: AttemptHandle): Promise<boolean>;

  release(): Promise<void>;
}
