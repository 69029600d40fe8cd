import { type ExecFileException, execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { readdir, readFile, writeFile } from "node:fs/promises";
import { constants, getPriority, setPriority } from "node:os";
import { promisify } from "node:util";
import { hasCode } from "../base/errors.ts";
import { ownerVariable } from "./environment.ts";

// What the operating system says of its processes. Platforms differ here and nowhere else.

/** Identifies a process by more than its pid, because pids are reused and a reboot resets them. */
export interface ProcessIdentity {
  pid: number;
  startedAt: string;
  boot: string;
}

export interface ProcessEntry {
  pid: number;
  parentPid: number;
  startedAt: string;
}

export interface OwnedProcess extends ProcessEntry {
  /** The value of `PI_LANES_OWNER` that it started with. */
  owner?: string;
}

interface Platform {
  boot(): Promise<string>;
  /** `undefined` means proven gone. Rejects when it cannot tell. */
  find(pid: number): Promise<ProcessEntry | undefined>;
  list(): Promise<OwnedProcess[]>;
}

const ownerPattern = new RegExp(`(?:^|[\\0 ])${ownerVariable}=([\\w.-]+)`);

/** It has gone, or is another user's. */
function ifNotOurs(error: unknown): undefined {
  if (hasCode(error, "ENOENT", "ESRCH", "EACCES", "EPERM")) return undefined;
  throw error;
}

const kernelThreadFlag = 0x200000;

/** Unlike an environment, this never blocks, and through the thread pool it would cost ten times as much. */
function procEntry(pid: number): ProcessEntry | undefined {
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
  async boot() {
    return (await readFile("/proc/sys/kernel/random/boot_id", "utf8")).trim();
  },

  find: async (pid) => procEntry(pid),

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

async function output(file: string, ...args: string[]): Promise<string> {
  const options = { env: { LC_ALL: "C", TZ: "UTC" }, maxBuffer: 256 * 1024 * 1024 };
  return (await promisify(execFile)(file, args, options)).stdout;
}

const macos: Platform = {
  async boot() {
    return (await output("/usr/sbin/sysctl", "-n", "kern.bootsessionuuid")).trim();
  },

  async find(pid) {
    // With no such process, ps prints nothing and exits with 1.
    const [found] = await psTable("-p", String(pid)).catch((error: ExecFileException) => {
      if (error.code === 1 && !error.stderr) return [];
      throw error;
    });
    return found;
  },

  list: () => psTable("-xE"),
};

async function psTable(...selection: string[]): Promise<OwnedProcess[]> {
  const table = await output("/bin/ps", ...selection, "-ww", "-o", "pid=,ppid=,state=,lstart=,command=");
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

/** Whether this is one of the programs with which we ask about processes. */
export function isProcessQuery(file: string): boolean {
  return file === "/bin/ps" || file === "/usr/sbin/sysctl";
}

export function listProcesses(): Promise<OwnedProcess[]> {
  return platform.list();
}

let boot: string | undefined;

/** Who has this pid now, if anyone. */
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

/** A pid, and those of its parent, that one's parent and so on. */
export async function lineageOf(pid: number): Promise<number[]> {
  const parentPid = (await platform.find(pid))?.parentPid;
  return parentPid ? [pid, ...(await lineageOf(parentPid))] : [pid];
}

/** Lowers the priority of this process, which must lead a session, so that many children leave the editor its cores. */
export async function giveWay(): Promise<void> {
  const nice = Math.max(getPriority(), constants.priority.PRIORITY_BELOW_NORMAL);
  setPriority(nice);
  // Where Linux shares cores out by session, this is the priority that counts. Elsewhere there is no such file.
  await writeFile("/proc/self/autogroup", String(nice), { flag: "r+" }).catch(() => {});
}

export type Liveness = "alive" | "dead" | "unknown";

export async function liveness(process: ProcessIdentity): Promise<Liveness> {
  try {
    const now = await identify(process.pid);
    return now?.startedAt === process.startedAt && now.boot === process.boot ? "alive" : "dead";
  } catch {
    // Unknown is not dead: callers touch nothing, and look again.
    return "unknown";
  }
}
