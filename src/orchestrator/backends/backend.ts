import type { TerminalAccess, TerminalRequest } from "../../protocol/api.ts";
import type { Ticket } from "../../protocol/bridge.ts";
import type { HerdrPlace } from "../../protocol/params.ts";
import type { Pane } from "../store/entries.ts";
import type { Habitat } from "./standbys.ts";

/** An attempt, or a main that another has opened, as a backend knows it. */
export interface Seat {
  /** Unique, and made of letters, digits, dashes and underscores. */
  name: string;
  /** Known once the launcher has redeemed its ticket. */
  process?: { pid: number; parentPid?: number };
  pane?: Pane;
}

/** All that a terminal is given. */
export interface Opening {
  /** The program that redeems the ticket. */
  launcher: TerminalRequest;
  /** Where whoever asked for it is. */
  herdr?: HerdrPlace;
}

export interface Arrival extends Opening {
  ticket: Ticket;
  /** After a change of host, this takes a moment to come by. */
  habitat: () => Promise<Habitat>;
}

/**
 * A place for attempts to live. It starts, finds and shows them, and is given no task. An attempt that has a
 * process of its own is ended by ending that, and its terminal goes with it.
 */
export interface Backend {
  /** Why a child was restored, if this backend did not outlive it. */
  readonly loss: string;

  /** What must happen before anything can start here, if anything must. */
  obstacle(): string | undefined;

  start(seat: Seat, arrival: Arrival): Promise<void>;

  /** More attempts are likely, so it may start pi for them now. This never fails: `start` will say why. */
  standBy?(habitat: Habitat, spares: number): void;

  /** Where attempts share a process, which may therefore be ended only if one will not leave it. */
  readonly sharing?: {
    hasLeft(seat: Seat): boolean;
    askToLeave(seat: Seat): void;
  };

  /** Whether a launcher that has not yet redeemed its ticket still may. */
  holds(seat: Seat): Promise<boolean>;

  show(seat: Seat): Promise<TerminalAccess | undefined>;

  /** Whether the place that held this exited attempt is still there, and so did not take it down. */
  outlived(seat: Seat): Promise<boolean>;

  /** No run is at work: let go of whatever is kept open for the next attempt. */
  rest(): Promise<void>;
}

/** One that can hold any pi that a person is to talk to. */
export interface TerminalsBackend extends Backend {
  open(seat: Seat, opening: Opening): Promise<void>;
}
