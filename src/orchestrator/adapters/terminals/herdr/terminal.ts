import { EventEmitter } from "node:events";
import type { TerminalAccess } from "../../../../api/methods.ts";
import type { CallerPane } from "../../../../api/params.ts";
import { LanesError } from "../../../../base/errors.ts";
import type {
  AttemptHandle,
  CallerTerminal,
  PaneWatch,
  TerminalOpening,
  WatchedChild,
} from "../../../ports/terminal.ts";
import type { Pane } from "../../../storage/schemas/entries.ts";
import type { Backend } from "../../executors/backend.ts";
import { HerdrPaneWatch } from "./pane-watch.ts";
import { type HerdrResult, HerdrServer } from "./server.ts";

export type Sighting =
  /** In this order: no server runs, the server has no such pane, or the server did not answer. */
  | { type: "serverless" | "gone" | "unknown" }
  | {
      type: "open";
      pane: Omit<HerdrResult<"pane.get">["pane"], "tokens">;
      foreground: HerdrResult<"pane.process_info">["process_info"]["foreground_processes"];
    };

/** If a server was lost this recently, that may be why a pi exited. */
const suspectMs = 15_000;

/** Runs each attempt in a pane with its own tab, in the workspace where the run was started. */
export class HerdrTerminal extends EventEmitter<{ server: [] }> implements CallerTerminal, Backend {
  readonly backend = "herdr";
  readonly title = "Herdr";
  readonly lossReason = "its Herdr server was lost";
  private readonly closing: AbortSignal;
  private readonly servers = new Map<string, HerdrServer>();
  private readonly opened = new Map<string, { pane: Pane; at: number }>();

  constructor(closing: AbortSignal) {
    super();
    this.closing = closing;
  }

  /** Returns the client for a socket. The `server` event fires whenever a server appears or disappears there. */
  server(socket: string): HerdrServer {
    const server =
      this.servers.get(socket) ?? new HerdrServer(socket, this.closing, () => this.emit("server"));
    this.servers.set(socket, server);
    return server;
  }

  async hasRoom(place: CallerPane | undefined): Promise<boolean> {
    const asking = place && this.server(place.socket).ask("workspace.get", { workspace_id: place.workspace });
    return asking?.then(Boolean, () => false) ?? false;
  }

  start(handle: AttemptHandle, opening: TerminalOpening): Promise<void> {
    return this.open(handle, opening);
  }

  async open({ name }: AttemptHandle, { launcher, callerPane }: TerminalOpening): Promise<void> {
    const { title, file, args, env } = launcher;
    const at = performance.now();
    const applied =
      callerPane &&
      (await this.server(callerPane.socket).ask("layout.apply", {
        workspace_id: callerPane.workspace,
        tab_label: title,
        focus: false,
        root: { type: "pane", label: title, command: [file, ...args], cwd: "/", env },
      }));

    if (!callerPane || !applied) throw new LanesError("no_backend", "its workspace in Herdr has been closed");
    this.opened.set(name, { pane: { socket: callerPane.socket, id: applied.layout.focused_pane_id }, at });
  }

  async locate({ socket }: CallerPane, id: string): Promise<Pane> {
    const sighting = await this.sight({ socket, id });
    return { socket, id, terminal: sighting.type === "open" ? sighting.pane.terminal_id : undefined };
  }

  watchPanes(subject: WatchedChild): PaneWatch {
    return new HerdrPaneWatch(this, subject, this.closing);
  }

  paneOf(name: string): Pane | undefined {
    return this.opened.get(name)?.pane;
  }

  async holds({ name }: AttemptHandle): Promise<boolean> {
    const { pane, at = 0 } = this.opened.get(name) ?? {};
    return (
      pane !== undefined && this.server(pane.socket).lostAt < at && (await this.sight(pane)).type === "open"
    );
  }

  async show({ pane }: AttemptHandle): Promise<TerminalAccess | undefined> {
    const focused = pane && (await this.server(pane.socket).ask("pane.focus", { pane_id: pane.id }));
    return pane && focused ? { type: "herdr", pane: pane.id } : undefined;
  }

  async outlived({ pane }: AttemptHandle): Promise<boolean> {
    if (!pane) return true;

    const sighting = await this.sight(pane);
    const isSameServer = performance.now() - this.server(pane.socket).lostAt > suspectMs;
    return sighting.type === "open"
      ? sighting.pane.terminal_id === pane.terminal
      : sighting.type === "gone" && isSameServer;
  }

  async release(): Promise<void> {
    this.opened.clear();
  }

  async sight({ socket, id }: Pane): Promise<Sighting> {
    const server = this.server(socket);
    try {
      const found = await server.ask("pane.get", { pane_id: id });
      if (!found) return { type: "gone" };

      // Until a client attaches, a restored pane has no process, and Herdr says that there is no such pane.
      const processes = await server.ask("pane.process_info", { pane_id: id });
      const foreground = processes?.process_info.foreground_processes ?? [];
      return { type: "open", pane: found.pane, foreground };
    } catch {
      // The caller needs to know only whether a server was listening.
      return { type: server.isAbsent ? "serverless" : "unknown" };
    }
  }

  /** Closes a pane. It ignores errors, because the caller checks the result with `sight`. */
  async close({ socket, id }: Pane): Promise<void> {
    await this.server(socket)
      .ask("pane.close", { pane_id: id })
      .catch(() => {});
  }
}
