import { join } from "node:path";
import { execa } from "execa";
import { eventually } from "./processes.js";

let opened = 0;

/** A terminal in which a person runs `pi-lanes` or pi: a tmux server of the test's own. */
export class Terminal {
  static run(world, args, env) {
    return Terminal.open(world, [...world.command, ...args], env);
  }

  static async open(world, program, env = {}) {
    const terminal = new Terminal();
    const socket = join(world.home, `terminal-${++opened}`);
    const options = { cwd: world.root, env: { ...world.env, ...env }, extendEnv: false };
    terminal.tmux = (...command) => execa("tmux", ["-u", "-S", socket, ...command], options);

    const shell = ["sh", "-c", 'trap : INT; "$@"; echo "exit status $?"; read -r _', "sh"];
    await terminal.tmux("new-session", "-d", "-x", "150", "-y", "40", ...shell, ...program);
    return terminal;
  }

  /** Waits for the screen to match, and gives it with its colours. */
  async shows(pattern) {
    let screen = "";
    await eventually(`the terminal shows ${pattern}`, async () => {
      screen = (await this.tmux("capture-pane", "-p", "-J")).stdout;
      return pattern.test(screen);
    }).catch((error) => {
      throw new Error(`${error.message} It shows:\n${screen}`);
    });
    return (await this.tmux("capture-pane", "-p", "-e")).stdout;
  }

  async type(...keys) {
    await this.tmux("send-keys", ...keys);
  }

  /** Types a line into pi. A space keeps its list of completions from taking the Enter. */
  async enter(text) {
    await this.type("-l", text.startsWith("/") ? `${text} ` : text);
    await this.type("Enter");
  }

  async close() {
    await this.tmux("kill-server");
  }
}
