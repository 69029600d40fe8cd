import type { ClientApi, TerminalAccess, TerminalRequest } from "../../api/methods.ts";
import type { BackendName, CallerPane } from "../../api/params.ts";
import type { Peer } from "../../platform/peer.ts";
import type { Attempt, Child } from "../domain/state.ts";
import { slugOf } from "../storage/layout.ts";
import type { Entry, Pane, Pause } from "../storage/schemas/entries.ts";

/** Identifies an attempt, or a main that another main has opened, to a backend. */
export interface AttemptHandle {
  /** A unique name made of letters, digits, dashes and underscores. */
  name: string;
  /** This is known once the launcher has redeemed its ticket. */
  process?: { pid: number; parentPid?: number };
  pane?: Pane;
}

export interface TerminalOpening {
  /** The program that redeems the ticket. */
  launcher: TerminalRequest;
  /** The pane of the client that asked for the run or the main. */
  callerPane?: CallerPane;
}

export function attemptHandle(child: Child, { number, redeemed, pane }: Attempt): AttemptHandle {
  return {
    name: `${slugOf(child.plan)}-${number}`,
    process: redeemed && { pid: redeemed.process.pid, parentPid: redeemed.parentPid },
    pane,
  };
}

/** A place where the user can see an agent and type to it. */
export interface Terminal {
  open(handle: AttemptHandle, opening: TerminalOpening): Promise<void>;
  /** Returns how a client can show the terminal, or `undefined` if it has gone. */
  show(handle: AttemptHandle): Promise<TerminalAccess | undefined>;
}

export interface TmuxTerminal extends Terminal {
  isInstalled(): Promise<boolean>;
  /** Returns how to open the tree of all sessions, or `undefined` if there are none. */
  showTree(): Promise<TerminalAccess | undefined>;
}

/** The integrated terminals of the VS Code windows that are connected. */
export interface WindowTerminal extends Terminal {
  /** Returns what prevents a terminal from opening, or `undefined` if nothing does. */
  obstacle(): string | undefined;
  addWindow(window: Peer<ClientApi>): void;
  noteClosed(window: Peer<ClientApi>, pid: number): void;
}

/** The user's own terminal multiplexer. A run that starts in one of its panes opens new panes beside that pane. */
export interface CallerTerminal extends Terminal {
  readonly backend: TerminalName;
  /** The name that messages use for the multiplexer. */
  readonly title: string;
  /** Returns whether the multiplexer answers and still has the caller's workspace. */
  hasRoom(caller: CallerPane | undefined): Promise<boolean>;
  /** Returns the pane in which a launcher says that it runs. */
  locate(caller: CallerPane, id: string): Promise<Pane>;
  /** Returns the pane that this host has opened under this name. */
  paneOf(name: string): Pane | undefined;
  watchPanes(subject: WatchedChild): PaneWatch;
  /** Calls the listener whenever a server of the multiplexer appears or disappears. */
  on(event: "server", listener: () => void): unknown;
}

export type TerminalName = Exclude<BackendName, "headless">;

export type Terminals = Record<TerminalName, Terminal> & { tmux: TmuxTerminal; terminal: WindowTerminal };

export interface WatchedChild {
  child: Child;
  sessionFile: string;
  record: (entry: Entry) => void;
  /** Tells the child's supervisor that it should call `look` again. */
  wake: () => void;
}

/**
 * Watches the panes that a child has had until each one has gone. A multiplexer that restarts may start a plain agent
 * on the child's session by itself, and the child must not be resumed beside that agent.
 */
export interface PaneWatch {
  /** The reason why the child cannot get a new process yet. */
  readonly hold: "looking" | Pause | undefined;
  /** A pane may be about to close. A child that has ended is not cleaned up before that. */
  readonly isAboutToClose: boolean;
  /** Checks the panes. It does nothing unless a check is due, or the child or a server has changed. */
  look(): Promise<void>;
  close(): void;
}
