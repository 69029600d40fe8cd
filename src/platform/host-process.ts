import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { hasCode, LanesError, messageOf } from "../base/errors.ts";
import { liveness, type ProcessIdentity } from "./processes.ts";
import { hostLogFile } from "./project.ts";
import { runProgram } from "./run-program.ts";

// What a client can find out about the host's process, and do about it, without the host's help.

export interface HostProcess extends ProcessIdentity {
  kind: "window" | "serve";
}

/** Returns the path of the file that holds a `HostProcess`. */
export function hostProcessFile(store: string): string {
  return join(store, "host-process.json");
}

/** Returns the process that last took the journal's lock, if it is still alive. */
export async function findHostProcess(store: string): Promise<HostProcess | undefined> {
  try {
    const host = JSON.parse(await readFile(hostProcessFile(store), "utf8")) as HostProcess;
    return (await liveness(host)) === "alive" ? host : undefined;
  } catch {
    // The file is missing or damaged. Our messages then leave out the pid.
    return undefined;
  }
}

/** Returns whether a signal or a debugger has stopped the process. A slow process is never in that state. */
export async function isSuspended(pid: number): Promise<boolean> {
  return /^[Tt]/.test((await describeProcess(pid))?.state ?? "");
}

export async function frozenHost(store: string, host: HostProcess | undefined): Promise<LanesError> {
  const after = "Runs then continue where they were.";
  if (!host) {
    const advice =
      'End the "pi-lanes serve" process, or reload the VS Code window that has the project open.';
    return new LanesError("host_frozen", `The project's host does not answer. ${advice} ${after}`);
  }

  const { pid, kind } = host;
  const restart = kind === "window" ? "reload its VS Code window" : `end it with "kill -9 ${pid}"`;
  const message = (await isSuspended(pid))
    ? `is suspended. Continue it with "kill -CONT ${pid}", or ${restart} and try again.`
    : `does not answer. If that lasts, ${restart} and try again. Its log is ${hostLogFile(store)}.`;
  return new LanesError("host_frozen", `The project's host (pid ${pid}) ${message} ${after}`);
}

export function storeRemoved(store: string, pid: number | undefined): LanesError {
  const host = pid === undefined ? "its host" : `its host (pid ${pid})`;
  return new LanesError(
    "store_removed",
    `The store ${store} was deleted or replaced while ${host} was using it, so its runs cannot continue. Restore it from a backup, or start them again.`,
  );
}

/**
 * Ends an older `pi-lanes serve` that refused us instead of exiting, and returns whether it did. Only the refusal has
 * the pid of such a host. We check the command line of that process before we signal it.
 */
export async function endOlderServe(refusal: unknown): Promise<boolean> {
  const pid = Number(/Update "pi-lanes serve" \(pid (\d+)\)/.exec(messageOf(refusal))?.[1]);
  if (!hasCode(refusal, "version_mismatch") || !pid) return false;
  if (!/(cli\.cjs|pi-lanes) (.* )?serve\b/.test((await describeProcess(pid))?.command ?? "")) return false;

  try {
    return process.kill(pid, "SIGTERM");
  } catch (error) {
    return hasCode(error, "ESRCH");
  }
}

async function describeProcess(pid: number): Promise<{ state: string; command: string } | undefined> {
  try {
    if (process.platform === "linux") {
      const stat = await readFile(`/proc/${pid}/stat`, "utf8");
      const command = await readFile(`/proc/${pid}/cmdline`, "utf8");
      return { state: stat.charAt(stat.lastIndexOf(")") + 2), command: command.replaceAll("\0", " ") };
    }
    const { stdout } = await runProgram("/bin/ps", ["-ww", "-o", "state=,command=", "-p", `${pid}`]);
    const [, state = "", command = ""] = /^\s*(\S+)\s+(.*)/.exec(stdout) ?? [];
    return { state, command };
  } catch {
    // The process has exited, or we cannot inspect it. Callers then leave it alone.
    return undefined;
  }
}
