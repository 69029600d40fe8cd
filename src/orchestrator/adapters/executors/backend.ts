import type { Arrival, Habitat } from "../../ports/executor.ts";
import type { Seat } from "../../ports/terminal.ts";

/**
 * A place on this machine where attempts run: a terminal or the pool. An attempt that has a process of its own is ended
 * by ending that process, and its terminal closes with it.
 */
export interface Backend {
  /** Says why a child was restarted when this backend went down with it. */
  readonly loss: string;

  obstacle(): string | undefined;

  start(seat: Seat, arrival: Arrival): Promise<void>;

  standBy?(habitat: Habitat, spares: number): void;

  /** It is set where attempts share a process. That process may be ended only if an attempt refuses to leave it. */
  readonly sharing?: {
    hasLeft(seat: Seat): boolean;
    askToLeave(seat: Seat): void;
  };

  /** Returns whether a launcher that has not yet redeemed its ticket still may. */
  holds(seat: Seat): Promise<boolean>;

  /** Returns whether the place that held this exited attempt is still there, and so did not take it down. */
  outlived(seat: Seat): Promise<boolean>;

  rest(): Promise<void>;
}
