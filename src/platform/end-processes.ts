import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, LanesError } from "../base/errors.ts";
import { limits } from "../base/limits.ts";
import type { ProcessIdentity } from "./processes.ts";
import { identify, listProcesses, liveness, type OwnedProcess } from "./processes.ts";

/** What proves that a process is ours: the mark in its environment, its recorded identity, or such an ancestor. */
export interface Claim {
  owners: string[];
  processes?: ProcessIdentity[];
  /** Returns the pids that must not be killed yet. They get a limited extra time to exit by themselves. */
  spared?: () => number[];
}

const politeMs = 2000;
const forcefulMs = 5000;
const checkEveryMs = 25;

/** Ends every process that the claim covers, including daemons and processes that ignore signals. */
export async function endProcesses(claim: Claim, closing: AbortSignal): Promise<void> {
  const wasSpared = new Set<number>();
  let started: number | undefined;
  let politeUntil = politeMs;

  // A process may start more processes before it exits, so we repeat until the list is empty.
  for (let targets = await findClaimed(claim); targets.length > 0; targets = await findClaimed(claim)) {
    const signalled = new Map<number, NodeJS.Signals>();

    while (targets.length > 0) {
      started ??= performance.now();
      const elapsed = performance.now() - started;
      const spared = elapsed < limits.loginRefreshMs ? (claim.spared?.() ?? []) : [];
      if (targets.some(({ pid }) => spared.includes(pid)))
        politeUntil = Math.max(politeUntil, elapsed + politeMs);
      if (elapsed > politeUntil + forcefulMs) {
        const message = `Cannot end the processes ${targets.map(({ pid }) => pid).join(", ")}. End them yourself.`;
        throw new LanesError("process_control_failed", message);
      }

      closing.throwIfAborted();
      for (const { pid } of targets) {
        if (spared.includes(pid)) wasSpared.add(pid);
        const signal = elapsed < (wasSpared.has(pid) ? politeUntil : politeMs) ? "SIGTERM" : "SIGKILL";
        if (signalled.get(pid) !== signal) send(pid, signal);
        signalled.set(pid, signal);
      }

      await sleep(checkEveryMs);
      const states = await Promise.all(targets.map(liveness));
      targets = targets.filter((_, index) => states[index] === "alive");
    }
  }
}

export async function hasProcesses(claim: Claim): Promise<boolean> {
  return (await findClaimed(claim)).length > 0;
}

function send(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    // The process has just exited, or now belongs to another user. The deadline reports the second case.
    if (!hasCode(error, "ESRCH", "EPERM")) throw error;
  }
}

async function findClaimed({ owners, processes = [] }: Claim): Promise<ProcessIdentity[]> {
  // An attempt may have recorded thousands of shells, so we check only those whose pids are in use.
  const table = await freshTable();
  const listed = new Set(table.map(({ pid }) => pid));
  if (!listed.has(process.pid))
    throw new LanesError("process_control_failed", "Cannot list the processes of this machine.");

  const candidates = processes.filter(({ pid }) => listed.has(pid));
  const states = await Promise.all(candidates.map(liveness));
  if (states.includes("unknown"))
    throw new LanesError("process_control_failed", "Cannot tell whether a process of ours has ended.");

  const recorded = candidates.filter((_, index) => states[index] === "alive").map(({ pid }) => pid);
  const children = Map.groupBy(table, ({ parentPid }) => parentPid);

  const claimed = new Set(
    table.filter(({ pid, owner }) => recorded.includes(pid) || owners.includes(owner ?? "")),
  );
  for (const { pid } of claimed) {
    // A bridge that lost its host may have started this host, which must not end itself.
    for (const child of children.get(pid) ?? []) if (child.pid !== process.pid) claimed.add(child);
  }

  const confirmed: ProcessIdentity[] = [];
  for (const entry of claimed) {
    const identity = await identify(entry.pid);
    if (identity?.startedAt === entry.startedAt && entry.pid !== process.pid) confirmed.push(identity);
  }
  return confirmed;
}

let nextTable: Promise<OwnedProcess[]> | undefined;

/** Lists the processes as they are after this call. Children that are cleaned up together share one listing. */
function freshTable(): Promise<OwnedProcess[]> {
  nextTable ??= sleep(1).then(() => {
    nextTable = undefined;
    return listProcesses();
  });
  return nextTable;
}
