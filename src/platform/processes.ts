import { readFileSync } from "node:fs";
import { readdir, readFile, writeFile } from "node:fs/promises";
import { constants, getPriority, setPriority } from "node:os";
import { hasCode } from "../base/errors.ts";
import { ownerVariable } from "./environment.ts";
import { runProgram } from "./run-program.ts";

// Asks the operating system about its processes, through /proc on Linux and `ps` on macOS.

/** Identifies a process by more than its pid, because pids are reused and a reboot resets them. */
export interface ProcessIdentity {
  pid: number;
  startedAt: string;
  boot: string;
}

export interface OwnedProcess {
  pid: number;
  parentPid: number;
  startedAt: string;
  /** The value of `PI_LANES_OWNER` that the process started with. */
  owner?: string;
}

interface Platform {
  boot(): Promise<string>;
  /** Returns `undefined` only if the process certainly does not exist. Rejects if it cannot tell. */
  find(pid: number): Promise<OwnedProcess | undefined>;
  list(): Promise<OwnedProcess[]>;
}

const ownerPattern = new RegExp(`(?:^|[\\0 ])${ownerVariable}=([\\w.-]+)`);

/** Ignores the error for a process that has exited or that belongs to another user. */
function ifNotOurs(error: unknown): undefined {
  if (hasCode(error, "ENOENT", "ESRCH", "EACCES", "EPERM")) return undefined;
  throw error;
}

const kernelThreadFlag = 0x200000;

/** Reads synchronously. Unlike `environ`, `stat` never blocks, and the thread pool would be ten times slower. */
function readProcEntry(pid: number): OwnedProcess | undefined {
  try {
    // The fields follow the program's name, which is in brackets and may hold anything.
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    const isZombie = fields[0] === "Z" || fields[0] === "X";
    const isKernel = (Number(fields[6]) & kernelThreadFlag) !== 0;
    return isZombie || isKernel
      ? undefined
      : { pid, parentPid: Number(fields[1]), startedAt: String(fields[19]) };
  } catch (error) {
    if (hasCode(error, "ENOENT", "ESRCH")) return undefined;
    throw error;
  }
}

const linux: Platform = {
  boot: async () => (await readFile("/proc/sys/kernel/random/boot_id", "utf8")).trim(),
  find: async (pid) => readProcEntry(pid),

  async list() {
    const processes: OwnedProcess[] = [];

    for (const name of await readdir("/proc")) {
      const entry = /^\d+$/.test(name) && (await this.find(Number(name)).catch(ifNotOurs));
      if (!entry) continue;

      const environ = await readFile(`/proc/${name}/environ`, "latin1").catch(ifNotOurs);
      processes.push({ ...entry, owner: ownerPattern.exec(environ ?? "")?.[1] });
    }
    return processes;
  },
};

async function query(file: string, ...args: string[]): Promise<string> {
  const { failure, exitCode, stdout, stderr } = await runProgram(file, args, {
    env: { LC_ALL: "C", TZ: "UTC" },
  });
  // If there is no such process, `ps -p` prints nothing and exits with 1.
  if (failure && !(args[0] === "-p" && exitCode === 1 && !stderr)) throw new Error(`${failure} ${stderr}`);
  return stdout;
}

const macos: Platform = {
  boot: async () => (await query("/usr/sbin/sysctl", "-n", "kern.bootsessionuuid")).trim(),
  find: async (pid) => (await psTable("-p", String(pid)))[0],
  list: () => psTable("-xE"),
};

async function psTable(...selection: string[]): Promise<OwnedProcess[]> {
  const table = await query("/bin/ps", ...selection, "-ww", "-o", "pid=,ppid=,state=,lstart=,command=");
  const rows = table.matchAll(/^ *(\d+) +(\d+) +[^Z ]\S* +(\w+ \w+ +\d+ [\d:]+ \d+) (.*)$/gm);
  return [...rows].map(([, pid, parentPid, startedAt = "", command = ""]) => ({
    pid: Number(pid),
    parentPid: Number(parentPid),
    startedAt,
    owner: ownerPattern.exec(command)?.[1],
  }));
}

const platform = process.platform === "darwin" ? macos : linux;

export const isSupportedPlatform = process.platform === "linux" || process.platform === "darwin";

export function isProcessQuery(file: string): boolean {
  return file === "/bin/ps" || file === "/usr/sbin/sysctl";
}

export function listProcesses(): Promise<OwnedProcess[]> {
  return platform.list();
}

let boot: string | undefined;

/** Returns the identity of the process that has this pid now, if there is one. */
export async function identify(pid: number): Promise<ProcessIdentity | undefined> {
  const entry = await platform.find(pid);
  boot ??= await platform.boot();
  return entry && { pid, startedAt: entry.startedAt, boot };
}

export async function identifySelf(): Promise<ProcessIdentity> {
  const self = await identify(process.pid);
  if (!self) throw new Error("Cannot identify this process.");
  return self;
}

export async function listAncestorPids(pid: number): Promise<number[]> {
  const parentPid = (await platform.find(pid))?.parentPid;
  return parentPid ? [pid, ...(await listAncestorPids(parentPid))] : [pid];
}

/** Lowers the priority of this process, so that many children do not slow the editor. It must lead a session. */
export async function lowerPriority(): Promise<void> {
  const nice = Math.max(getPriority(), constants.priority.PRIORITY_BELOW_NORMAL);
  setPriority(nice);
  // Where Linux shares CPU time by session, this priority counts. Elsewhere the write fails, and that is harmless.
  await writeFile("/proc/self/autogroup", String(nice), { flag: "r+" }).catch(() => {});
}

export type Liveness = "alive" | "dead" | "unknown";

export async function liveness(process: ProcessIdentity): Promise<Liveness> {
  try {
    const now = await identify(process.pid);
    return now?.startedAt === process.startedAt && now.boot === process.boot ? "alive" : "dead";
  } catch {
    // The process may still be alive, so callers change nothing and check again later.
    return "unknown";
  }
}
