import type { ClientApi, TerminalAccess, TerminalRequest } from "../../api/methods.ts";
import type { BackendName, CallerPane } from "../../api/params.ts";
import type { Peer } from "../../platform/peer.ts";
import type { Attempt, Child } from "../domain/state.ts";
import { slugOf } from "../storage/layout.ts";
import type { Entry, Pane, Pause } from "../storage/schemas/entries.ts";

/** An attempt, or a main that another has opened, as a backend knows it. */
export interface AttemptHandle {
  /** Unique, and made of letters, digits, dashes and underscores. */
  name: string;
  /** Known once the launcher has redeemed its ticket. */
  process?: { pid: number; parentPid?: number };
  pane?: Pane;
}

/** All that a terminal is given. */
export interface TerminalOpening {
  /** The program that redeems the ticket. */
  launcher: TerminalRequest;
  /** Where whoever asked for it is. */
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
  /** Returns what must happen before a terminal can open, if anything must. */
  obstacle(): string | undefined;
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
  addWindow(window: Peer<ClientApi>): void;
  noteClosed(window: Peer<ClientApi>, pid: number): void;
}

/** A terminal multiplexer of the user's own. A run that is started from one of its panes opens new panes beside that. */
export interface CallerTerminal extends Terminal {
  readonly backend: TerminalName;
  /** Its name in messages. */
  readonly title: string;
  /** Returns whether the multiplexer answers and still has the caller's workspace. */
  hasRoom(caller: CallerPane | undefined): Promise<boolean>;
  /** Returns the pane in which a launcher says that it runs. */
  locate(caller: CallerPane, id: string): Promise<Pane>;
  /** Returns the pane that this host has opened under this name. */
  paneOf(name: string): Pane | undefined;
  watchPanes(subject: WatchedChild): PaneWatch;
  /** The event comes whenever one of its servers appears or goes. */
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
  /** What keeps the child from getting a new process. */
  readonly hold: "looking" | Pause | undefined;
  /** A pane may be about to be closed. A child that has ended is not cleaned up until then. */
  readonly isAboutToClose: boolean;
  /** Checks the panes. It does nothing unless a check is due, or the child or a server has changed. */
  look(): Promise<void>;
  close(): void;
}
