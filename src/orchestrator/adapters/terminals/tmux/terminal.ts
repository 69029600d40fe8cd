import { existsSync } from "node:fs";
import PQueue from "p-queue";
import type { TerminalAccess, TerminalRequest } from "../../../../api/methods.ts";
import { LanesError } from "../../../../base/errors.ts";
import { limits } from "../../../../base/limits.ts";
import { isAtLeast, oldest } from "../../../../base/version.ts";
import { portableEnvironment } from "../../../../platform/environment.ts";
import { findProgram, queryVersion } from "../../../../platform/programs.ts";
import type { ProgramResult } from "../../../../platform/run-program.ts";
import { runProgram } from "../../../../platform/run-program.ts";
import { nodeMode } from "../../../../platform/runtime.ts";
import type { AttemptStart, PoolKey } from "../../../ports/executor.ts";
import type { AttemptHandle, TerminalOpening, TmuxTerminal } from "../../../ports/terminal.ts";
import type { Backend } from "../../executors/backend.ts";
import type { WarmProcess, WarmProcesses } from "../../executors/warm-processes.ts";
import { TmuxServer } from "./server.ts";

/** A child waits this long for a spare that is still starting, because the spare is ready before a new pi. */
const spareStartsWithinMs = 10_000;
/** A client can send its server 16 KiB. */
const commandsPerCall = 30;

interface TmuxParts {
  socket: string;
  /** Where the identity of the server's process is kept, for this host and the next. */
  serverFile: string;
  configuration: string;
  warmProcesses: WarmProcesses;
  launcherOfSpare: (id: string) => TerminalRequest;
}

/** Runs each attempt as a session on the project's own tmux server, which ignores the user's configuration. */
export class LocalTmux implements TmuxTerminal, Backend {
  readonly lossReason = "its tmux server was lost";
  private readonly parts: TmuxParts;
  private readonly server: TmuxServer;
  /** Keeps `release` from ending the server during a start, and keeps two starts from each creating a server. */
  private readonly queue = new PQueue({ concurrency: 1 });
  private checked: string | undefined;

  constructor(parts: TmuxParts) {
    this.parts = parts;
    this.server = new TmuxServer(parts.socket, parts.serverFile);
  }

  async isInstalled(): Promise<boolean> {
    return (await this.find()) !== undefined;
  }

  private async find(): Promise<string | undefined> {
    const env = portableEnvironment(process.env);
    const file = await findProgram("tmux", env);
    if (!file || file === this.checked) return file;

    // A build from source may print no version number.
    if (!isAtLeast((await queryVersion(file, "-V", env)) ?? oldest.tmux, oldest.tmux)) return undefined;
    this.checked = file;
    return file;
  }

  async start({ name }: AttemptHandle, { ticket, launcher, poolKey }: AttemptStart): Promise<void> {
    const spare = this.spares().length > 0 ? this.spares(await poolKey())[0] : undefined;
    spare?.handles.add(name);

    if (spare && (await this.assignSpare(spare, name))) await spare.open(name, ticket);
    else await this.open({ name }, { launcher });
  }

  async open({ name }: AttemptHandle, { launcher }: TerminalOpening): Promise<void> {
    const { file, args, env } = launcher;
    // The server must outlive its last pane, or a deliberate close would look like a crash.
    const stay = ["set-option", "-s", "exit-empty", "off"];
    const open = ["new-session", "-dPF", "#{pid}", "-s", name, "-x", "140", "-y", "40", "--", file, ...args];

    await this.queue.add(async () => {
      const { failure, stdout, stderr } = await this.tmux(["start-server", ";", ...stay, ";", ...open], env);
      if (failure) throw new LanesError("no_backend", `tmux could not open a session: ${stderr}`);
      await this.server.remember(Number(stdout));
    });
  }

  warmUp(poolKey: PoolKey, wanted: number): void {
    const { warmProcesses, launcherOfSpare } = this.parts;

    while (this.spares(poolKey).length < wanted && this.spares().length < limits.spares) {
      const spare = warmProcesses.expect("spare", poolKey, spareStartsWithinMs);
      const opening = this.open({ name: nameOf(spare) }, { launcher: launcherOfSpare(spare.setup.id) });
      // A spare only saves time. Without it, the next child starts a new pi and reports any error.
      opening.catch(() => spare.dismiss());
    }
  }

  async holds({ name }: AttemptHandle): Promise<boolean> {
    return this.succeeds(["has-session", "-t", `=${name}`]);
  }

  async show(handle: AttemptHandle): Promise<TerminalAccess | undefined> {
    const file = await this.find();
    if (!file || !(await this.holds(handle))) return undefined;
    // The option tells `tmux.conf` that this client has named a session, and so needs no tree.
    const signal = ["set-option", "-aF", "-t", `=${handle.name}:`, "@named_by", "(#{client_pid})"];
    return this.attaching(file, "-t", `=${handle.name}`, ";", ...signal);
  }

  /** Returns a command that attaches without naming a session, which makes `tmux.conf` open the tree. */
  async showTree(): Promise<TerminalAccess | undefined> {
    const file = await this.find();
    return file && (await this.succeeds(["has-session"])) ? this.attaching(file) : undefined;
  }

  async outlived({ process }: AttemptHandle): Promise<boolean> {
    const { stdout } = await this.tmux(["display-message", "-p", "#{pid}"]);
    return stdout === String(process?.parentPid);
  }

  async release(): Promise<void> {
    await this.server.restoreSocket();
    if (!existsSync(this.parts.socket)) return;
    // This fails if there is no server. That is fine, because the aim is to let the server exit.
    await this.queue.add(() => this.tmux(["set-option", "-s", "exit-empty", "on"]));
  }

  /** Runs commands in order on a running server, and returns whether all succeeded. Each word is passed literally. */
  async runAll(commands: string[][]): Promise<boolean> {
    for (let from = 0; from < commands.length; from += commandsPerCall) {
      // A semicolon at the end of a word would end the command.
      const words = commands
        .slice(from, from + commandsPerCall)
        .flatMap((command) => [";", ...command.map((word) => word.replace(/;$/, "\\;"))]);
      if (!(await this.succeeds(words.slice(1)))) return false;
    }
    return true;
  }

  private attaching(file: string, ...flags: string[]): TerminalAccess {
    // With `-N`, tmux does not start a server with the user's environment if ours has just exited.
    return { type: "command", file, args: ["-u", "-N", "-S", this.parts.socket, "attach-session", ...flags] };
  }

  private spares(poolKey?: PoolKey): WarmProcess[] {
    return this.parts.warmProcesses.list("spare", poolKey).filter(({ handles }) => handles.size === 0);
  }

  /** Renames a spare's session to the attempt's name, and returns whether that worked. */
  private async assignSpare(spare: WarmProcess, name: string): Promise<boolean> {
    const hasJoined = await spare.joined().then(Boolean, () => false);
    if (hasJoined && (await this.succeeds(["rename-session", "-t", `=${nameOf(spare)}`, name]))) return true;

    spare.dismiss();
    return false;
  }

  private async succeeds(args: string[]): Promise<boolean> {
    return !(await this.tmux(args)).failure;
  }

  /** Passes only a launcher's variables, because a server keeps the environment of the client that starts it. */
  private async tmux(args: string[], env: NodeJS.ProcessEnv = nodeMode): Promise<ProgramResult> {
    await this.server.restoreSocket();
    const options = { cwd: "/", env: { ...env, PATH: process.env.PATH }, timeout: 20_000 };
    return runProgram(
      "tmux",
      ["-u", "-S", this.parts.socket, "-f", this.parts.configuration, ...args],
      options,
    );
  }
}

function nameOf({ setup }: WarmProcess): string {
  return `spare-${setup.id.slice(0, 8)}`;
}
