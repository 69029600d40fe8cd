import type { AttemptStart, PoolKey } from "../../ports/executor.ts";
import type { AttemptHandle } from "../../ports/terminal.ts";

/**
 * A place on this machine where attempts run: a terminal or the pool. An attempt that has a process of its own is ended
 * by ending that process, and its terminal closes with it.
 */
export interface Backend {
  /** Says why a child was restarted when this backend went down with it. */
  readonly lossReason: string;

  obstacle(): string | undefined;

  start(handle: AttemptHandle, arrival: AttemptStart): Promise<void>;

  warmUp?(poolKey: PoolKey, spares: number): void;

  /** It is set where attempts share a process. That process may be ended only if an attempt refuses to leave it. */
  readonly sharing?: {
    hasLeft(handle: AttemptHandle): boolean;
    askToLeave(handle: AttemptHandle): void;
  };

  /** Returns whether a launcher that has not yet redeemed its ticket still may. */
  holds(handle: AttemptHandle): Promise<boolean>;

  /** Returns whether the place that held this exited attempt is still there, and so did not take it down. */
  outlived(handle: AttemptHandle): Promise<boolean>;

  release(): Promise<void>;
}
