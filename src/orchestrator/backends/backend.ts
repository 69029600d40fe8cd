import type { TerminalAccess, TerminalRequest } from "../../protocol/api.ts";

/** An attempt, as a backend knows it. */
export interface Seat {
  /** Unique, and made of letters, digits, dashes and underscores. */
  name: string;
  /** Known once the launcher has redeemed its ticket. */
  process?: { pid: number; parentPid: number };
}

/**
 * A place for attempts to live. It starts, finds and shows them, and is given no task and no secret.
 * An attempt is ended by ending its processes, and its terminal goes with them.
 */
export interface Backend {
  /** Why a child was restored, if this backend did not outlive it. */
  readonly loss: string;

  /** What must happen before anything can start here, if anything must. */
  obstacle(): string | undefined;

  start(seat: Seat, launcher: TerminalRequest): Promise<void>;

  /** Whether a launcher that has not yet redeemed its ticket still may. */
  holds(seat: Seat): Promise<boolean>;

  show(seat: Seat): Promise<TerminalAccess | undefined>;

  /** Whether the place that held this exited attempt is still there, and so did not take it down. */
  outlived(seat: Seat): Promise<boolean>;

  /** No run is at work: let go of whatever is kept open for the next attempt. */
  rest(): Promise<void>;
}
