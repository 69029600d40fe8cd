import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { hasCode, LanesError, messageOf } from "../base/errors.ts";
import type { ProcessIdentity } from "./processes.ts";
import { liveness } from "./processes.ts";
import { hostLogFile } from "./project.ts";

// What a client can find out about the host's process, and do about it, without the host's help.

export interface HostProcess extends ProcessIdentity {
  kind: "window" | "serve";
}

/** Holds a `HostProcess`. */
export function hostProcessFile(store: string): string {
  return join(store, "host-process.json");
}

/** The process that last took the journal's lock, if it is still alive. */
export async function findHostProcess(store: string): Promise<HostProcess | undefined> {
  try {
    const host = JSON.parse(await readFile(hostProcessFile(store), "utf8")) as HostProcess;
    return (await liveness(host)) === "alive" ? host : undefined;
  } catch {
    // Our messages then go without a pid.
    return undefined;
  }
}

/** Whether a signal or a debugger has stopped the process. One that is merely slow is never in that state. */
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
    : `does not answer. If it stays so, ${restart} and try again. Its log is ${hostLogFile(store)}.`;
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
 * Ends an older `pi-lanes serve` that refused us instead of making way, and returns whether it did. The refusal
 * is the only place where such a host gives its pid, and we check what that process is before we signal it.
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
    const { stdout } = await promisify(execFile)("/bin/ps", ["-ww", "-o", "state=,command=", "-p", `${pid}`]);
    const [, state = "", command = ""] = /^\s*(\S+)\s+(.*)/.exec(stdout) ?? [];
    return { state, command };
  } catch {
    // It has gone, or we cannot tell. Callers then do nothing to it.
    return undefined;
  }
}
