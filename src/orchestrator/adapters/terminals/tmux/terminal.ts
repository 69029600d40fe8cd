import { existsSync } from "node:fs";
import PQueue from "p-queue";
import type { TerminalAccess, TerminalRequest } from "../../../../api/methods.ts";
import { LanesError } from "../../../../base/errors.ts";
import { limits } from "../../../../base/limits.ts";
import { isAtLeast, oldest } from "../../../../base/version.ts";
import { portableEnvironment } from "../../../../platform/environment.ts";
import { findProgram, versionOf } from "../../../../platform/programs.ts";
import { nodeMode } from "../../../../platform/runtime.ts";
import type { AttemptStart, PoolKey } from "../../../ports/executor.ts";
import type { AttemptHandle, TerminalOpening, TmuxTerminal } from "../../../ports/terminal.ts";
import type { Backend } from "../../executors/backend.ts";
import type { WarmProcess, WarmProcesses } from "../../executors/warm-processes.ts";
import { TmuxServer } from "./server.ts";

/** A child waits for a spare that is still starting, since that is ahead of a new pi. */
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

/** Each attempt is a session on the project's own tmux server, which never reads the person's configuration. */
export class LocalTmux implements TmuxTerminal, Backend {
  readonly lossReason = "its tmux server was lost";
  private readonly parts: TmuxParts;
  private readonly server: TmuxServer;
  /** Keeps `rest` from ending the server under a `start`, and two starts from each making a server. */
  private readonly queue = new PQueue({ concurrency: 1 });
  private checked: string | undefined;

  constructor(parts: TmuxParts) {
    this.parts = parts;
    this.server = new TmuxServer(parts.socket, parts.serverFile);
  }

  async isInstalled(): Promise<boolean> {
    return (await this.find()) !== undefined;
  }

  /** The program, if there is one that is recent enough. */
  private async find(): Promise<string | undefined> {
    const env = portableEnvironment(process.env);
    const file = await findProgram("tmux", env);
    if (!file || file === this.checked) return file;

    // A build from source may name no version.
    if (!isAtLeast((await versionOf(file, "-V", env)) ?? oldest.tmux, oldest.tmux)) return undefined;
    this.checked = file;
    return file;
  }

  obstacle(): undefined {
    return undefined;
  }

  async start({ name }: AttemptHandle, { ticket, launcher, poolKey }: AttemptStart): Promise<void> {
    const spare = this.spares().length > 0 ? this.spares(await poolKey())[0] : undefined;
    spare?.handles.add(name);

    if (spare && (await this.handle(spare, name))) await spare.open(name, ticket);
    else await this.open({ name }, { launcher });
  }

  async open({ name }: AttemptHandle, { launcher }: TerminalOpening): Promise<void> {
    const { file, args, env } = launcher;
    // The server must outlive its last pane, or a deliberate close would look like a crash.
    const stay = ["set-option", "-s", "exit-empty", "off"];
    const open = ["new-session", "-dPF", "#{pid}", "-s", name, "-x", "140", "-y", "40", "--", file, ...args];

    const { failed, stderr } = await this.queue.add(async () => {
      const result = await this.tmux(["start-server", ";", ...stay, ";", ...open], env);
      if (!result.failed) await this.server.remember(Number(result.stdout));
      return result;
    });
    if (failed) throw new LanesError("no_backend", `tmux could not open a session: ${stderr}`);
  }

  warmUp(poolKey: PoolKey, wanted: number): void {
    const { warmProcesses, launcherOfSpare } = this.parts;

    while (this.spares(poolKey).length < wanted && this.spares().length < limits.spares) {
      const spare = warmProcesses.expect("spare", poolKey, spareStartsWithinMs);
      this.open({ name: nameOf(spare) }, { launcher: launcherOfSpare(spare.setup.id) }).catch(() =>
        spare.dismiss(),
      );
    }
  }

  async holds({ name }: AttemptHandle): Promise<boolean> {
    return !(await this.tmux(["has-session", "-t", `=${name}`])).failed;
  }

  async show(handle: AttemptHandle): Promise<TerminalAccess | undefined> {
    const file = await this.find();
    if (!file || !(await this.holds(handle))) return undefined;
    // The option tells `tmux.conf` that this client has named a session, and so needs no tree.
    const signal = ["set-option", "-aF", "-t", `=${handle.name}:`, "@named_by", "(#{client_pid})"];
    return this.attaching(file, "-t", `=${handle.name}`, ";", ...signal);
  }

  /** Attaching to no session in particular opens the tree. */
  async showTree(): Promise<TerminalAccess | undefined> {
    const file = await this.find();
    return file && !(await this.tmux(["has-session"])).failed ? this.attaching(file) : undefined;
  }

  async outlived({ process }: AttemptHandle): Promise<boolean> {
    const { stdout } = await this.tmux(["display-message", "-p", "#{pid}"]);
    return stdout === String(process?.parentPid);
  }

  async release(): Promise<void> {
    await this.server.restoreSocket();
    if (!existsSync(this.parts.socket)) return;
    // This fails when there is no server, which is the aim.
    await this.queue.add(() => this.tmux(["set-option", "-s", "exit-empty", "on"]));
  }

  /** Runs commands in turn, on a server that is there. Each word is taken as it stands. Returns whether all worked. */
  async runAll(commands: string[][]): Promise<boolean> {
    for (let from = 0; from < commands.length; from += commandsPerCall) {
      // A semicolon at the end of a word would end the command.
      const words = commands
        .slice(from, from + commandsPerCall)
        .flatMap((command) => [";", ...command.map((word) => word.replace(/;$/, "\\;"))]);
      if ((await this.tmux(words.slice(1))).failed) return false;
    }
    return true;
  }

  private attaching(file: string, ...flags: string[]): TerminalAccess {
    // If our server has just gone, this must not start one with the person's environment.
    return { type: "command", file, args: ["-u", "-N", "-S", this.parts.socket, "attach-session", ...flags] };
  }

  /** Those that nobody has taken. */
  private spares(poolKey?: PoolKey): WarmProcess[] {
    return this.parts.warmProcesses.list("spare", poolKey).filter(({ handles }) => handles.size === 0);
  }

  /** Gives a spare's session the attempt's name. Returns whether the spare was there to have it. */
  private async handle(spare: WarmProcess, name: string): Promise<boolean> {
    const hasJoined = await spare.joined().then(Boolean, () => false);
    if (hasJoined && !(await this.tmux(["rename-session", "-t", `=${nameOf(spare)}`, name])).failed)
      return true;

    spare.dismiss();
    return false;
  }

  /** A server keeps the environment of the client that starts it, so a client gets no more than a launcher. */
  private async tmux(args: string[], env: NodeJS.ProcessEnv = nodeMode): Promise<TmuxResult> {
    // Loading it is a tenth of a host's start.
    const [{ execa }] = await Promise.all([import("execa"), this.server.restoreSocket()]);
    return execa("tmux", ["-u", "-S", this.parts.socket, "-f", this.parts.configuration, ...args], {
      cwd: "/",
      env: { ...env, PATH: process.env.PATH },
      extendEnv: false,
      reject: false,
      timeout: 20_000,
    });
  }
}

function nameOf({ setup }: WarmProcess): string {
  return `spare-${setup.id.slice(0, 8)}`;
}

interface TmuxResult {
  failed: boolean;
  stdout: string;
  stderr: string;
}
