import { execa } from "execa";
import PQueue from "p-queue";
import { findProgram } from "../../checks/programs.ts";
import type { TerminalAccess, TerminalRequest } from "../../protocol/api.ts";
import { portableEnvironment } from "../../protocol/environment.ts";
import { LanesError } from "../../protocol/errors.ts";
import { nodeMode } from "../../protocol/runtime.ts";
import type { Backend, Seat } from "./backend.ts";

/** Each attempt is a session on the project's own tmux server, which never reads the person's configuration. */
export class TmuxBackend implements Backend {
  readonly loss = "its tmux server was lost";
  private readonly socket: string;
  private readonly configuration: string;
  /** Keeps `rest` from ending the server under a `start`, and two starts from each making a server. */
  private readonly queue = new PQueue({ concurrency: 1 });

  constructor(socket: string, configuration: string) {
    this.socket = socket;
    this.configuration = configuration;
  }

  static find(): Promise<string | undefined> {
    return findProgram("tmux", portableEnvironment(process.env));
  }

  obstacle(): undefined {
    return undefined;
  }

  async start({ name }: Seat, { file, args, env }: TerminalRequest): Promise<void> {
    // The server must outlive its last pane, or a deliberate close would look like a crash.
    const stay = ["set-option", "-s", "exit-empty", "off"];
    const open = ["new-session", "-d", "-s", name, "-x", "140", "-y", "40", "--", file, ...args];

    const { failed, stderr } = await this.queue.add(() =>
      this.tmux(["start-server", ";", ...stay, ";", ...open], env),
    );
    if (failed) throw new LanesError("no_backend", `tmux could not open a session: ${stderr}`);
  }

  async holds({ name }: Seat): Promise<boolean> {
    return !(await this.tmux(["has-session", "-t", `=${name}`])).failed;
  }

  async show(seat: Seat): Promise<TerminalAccess | undefined> {
    const file = await TmuxBackend.find();
    if (!file || !(await this.holds(seat))) return undefined;
    return {
      type: "command",
      file,
      args: ["-u", "-S", this.socket, "attach-session", "-t", `=${seat.name}`],
    };
  }

  async outlived({ process }: Seat): Promise<boolean> {
    const { stdout } = await this.tmux(["display-message", "-p", "#{pid}"]);
    return stdout === String(process?.parentPid);
  }

  async rest(): Promise<void> {
    // This fails when there is no server, which is the aim.
    await this.queue.add(() => this.tmux(["set-option", "-s", "exit-empty", "on"]));
  }

  /** A server keeps the environment of the client that starts it, so a client gets no more than a launcher. */
  private tmux(args: string[], env: NodeJS.ProcessEnv = nodeMode): Promise<TmuxResult> {
    return execa("tmux", ["-u", "-S", this.socket, "-f", this.configuration, ...args], {
      cwd: "/",
      env: { ...env, PATH: process.env.PATH },
      extendEnv: false,
      reject: false,
      timeout: 20_000,
    });
  }
}

interface TmuxResult {
  failed: boolean;
  stdout: string;
  stderr: string;
}
