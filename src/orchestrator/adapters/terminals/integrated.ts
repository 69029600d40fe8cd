import type { ClientApi, TerminalAccess } from "../../../api/methods.ts";
import { LanesError } from "../../../base/errors.ts";
import type { Peer } from "../../../platform/peer.ts";
import type { AttemptHandle, TerminalOpening, WindowTerminal } from "../../ports/terminal.ts";
import type { Backend } from "../executors/backend.ts";

type WindowPeer = Peer<ClientApi>;

const needsWindow =
  "It needs an integrated terminal. Open the project in VS Code and show the Pi Lanes view.";

/** Runs each attempt in an integrated terminal of the VS Code window that connected last. */
export class IntegratedTerminal implements WindowTerminal, Backend {
  readonly lossReason = "its terminal or its pi process was lost";
  /** The windows in the order in which they connected. After a lost connection, an old one may stay for hours. */
  private readonly windows = new Map<WindowPeer, { opened: Set<string>; closedPids: Set<number> }>();

  addWindow(window: WindowPeer): void {
    this.windows.set(window, { opened: new Set(), closedPids: new Set() });
    void window.closed.then(() => this.windows.delete(window));
  }

  noteClosed(window: WindowPeer, pid: number): void {
    this.windows.get(window)?.closedPids.add(pid);
  }

  obstacle(): string | undefined {
    return this.windows.size > 0 ? undefined : needsWindow;
  }

  start(handle: AttemptHandle, opening: TerminalOpening): Promise<void> {
    return this.open(handle, opening);
  }

  async open({ name }: AttemptHandle, { launcher }: TerminalOpening): Promise<void> {
    const [window, seen] = [...this.windows].at(-1) ?? [];
    if (!window || !seen) throw new LanesError("no_backend", needsWindow);

    await window.call("terminal.open", launcher).catch((error: unknown) => {
      throw window.isOpen
        ? error
        : new LanesError("no_backend", "the VS Code window closed before the terminal opened", error);
    });
    seen.opened.add(name);
  }

  async holds({ name }: AttemptHandle): Promise<boolean> {
    return [...this.windows.values()].some(({ opened }) => opened.has(name));
  }

  /** Identifies the terminal by pid, which is all that survives a reload. pi takes over the launcher's pid. */
  async show({ process }: AttemptHandle): Promise<TerminalAccess | undefined> {
    return process && { type: "integrated", pid: process.pid };
  }

  async outlived({ process }: AttemptHandle): Promise<boolean> {
    return [...this.windows.values()].some(({ closedPids }) => process && closedPids.has(process.pid));
  }

  async release(): Promise<void> {
    for (const { opened, closedPids } of this.windows.values()) {
      opened.clear();
      closedPids.clear();
    }
  }
}
