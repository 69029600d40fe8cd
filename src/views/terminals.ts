import * as vscode from "vscode";
import type { TerminalAccess, TerminalRequest } from "../api/methods.ts";
import { LanesError } from "../base/errors.ts";
import { childTitle } from "../format/runs.ts";
import { notificationText, notify } from "./dialogs.ts";
import type { Projects } from "./projects/projects.ts";
import { addressOf, type ChildSubject, chooseChild } from "./target.ts";

const iconPath = new vscode.ThemeIcon("hubot");

/** Manages the integrated terminals that run children, and those that attach to a child in tmux. */
export class Terminals {
  private readonly closed = new vscode.EventEmitter<number>();
  /** Fires with the pid of a terminal that closed while this window stayed open. */
  readonly onDidClose = this.closed.event;

  private readonly restoredBy = performance.now() + 20_000;
  /** The terminals that are attached to tmux, by attempt. */
  private readonly attached = new Map<string, vscode.Terminal>();
  private readonly subscription = vscode.window.onDidCloseTerminal(
    (terminal) => void this.noteClosed(terminal),
  );

  /** Opens a child's terminal, which survives a reload. If VS Code revives it later, its ticket is already used. */
  launch({ title, file, args, env }: TerminalRequest): void {
    vscode.window.createTerminal({
      name: title,
      shellPath: file,
      shellArgs: args,
      env,
      strictEnv: true,
      cwd: "/",
      iconPath,
    });
  }

  async show(subject: ChildSubject): Promise<void> {
    const { project, child } = subject;
    const asking = project.client.call("child.terminal", addressOf(subject));
    const title = notificationText(`${childTitle(child)} will move to a terminal after its current step.`);
    const access = await (child.backend === "headless"
      ? vscode.window.withProgress({ location: vscode.ProgressLocation.Notification, title }, () => asking)
      : asking);
    await this.enter(access, childTitle(child));
  }

  async enter(access: TerminalAccess, name: string): Promise<void> {
    if (access.type === "integrated")
      return this.showByPid(
        [access.pid],
        "That terminal is in another VS Code window. Switch to that window.",
      );
    if (access.type === "herdr") return void notify("info", `${name} is in Herdr, which now shows its pane.`);

    const attempt = access.args.join();
    const options = { name, shellPath: access.file, shellArgs: access.args, iconPath };
    const terminal =
      this.attached.get(attempt) ??
      vscode.window.createTerminal({ ...options, env: { TMUX: null }, isTransient: true });

    this.attached.set(attempt, terminal);
    terminal.show();
  }

  /** Shows the terminal of one of these pids. After a reload, VS Code needs some seconds to restore terminals. */
  async showByPid(pids: number[], notFoundMessage: string): Promise<void> {
    const { promise, resolve, reject } = Promise.withResolvers<vscode.Terminal>();
    const consider = async (terminal: vscode.Terminal): Promise<void> => {
      if (pids.includes((await terminal.processId) ?? 0)) resolve(terminal);
    };

    const watch = vscode.window.onDidOpenTerminal(consider);
    const elsewhere = new LanesError("no_terminal", notFoundMessage);
    const timer = setTimeout(() => reject(elsewhere), Math.max(1000, this.restoredBy - performance.now()));
    for (const terminal of vscode.window.terminals) void consider(terminal);

    const found = await promise.finally(() => {
      clearTimeout(timer);
      watch.dispose();
    });
    found.show();
  }

  dispose(): void {
    this.subscription.dispose();
    this.closed.dispose();
  }

  private async noteClosed(terminal: vscode.Terminal): Promise<void> {
    for (const [attempt, each] of this.attached) if (each === terminal) this.attached.delete(attempt);

    // `Shutdown` means a reload or a closing window. VS Code reports it while the process is still alive.
    const pid = await terminal.processId;
    if (pid && terminal.exitStatus?.reason !== vscode.TerminalExitReason.Shutdown) this.closed.fire(pid);
  }
}

export async function openTerminal(projects: Projects, terminals: Terminals, given: unknown): Promise<void> {
  const subject = await chooseChild(projects, given, {
    prompt: "Open the terminal of which child?",
    ifNone: "No child is running.",
    child: ({ pid }) => pid !== undefined,
  });
  if (subject) await terminals.show(subject);
}
