import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, LanesError } from "../base/errors.ts";
import { limits } from "../base/limits.ts";
import type { ProcessIdentity } from "./processes.ts";
import { identify, listProcesses, liveness, type OwnedProcess } from "./processes.ts";

/** What proves a process ours: the mark in its environment, its recorded identity, or descent from either. */
export interface Claim {
  owners: string[];
  processes?: ProcessIdentity[];
  /** The pids that must not be killed yet. They get more time to exit by themselves, within a bound. */
  spared?: () => number[];
}

const politeMs = 2000;
const forcefulMs = 5000;
const checkEveryMs = 25;

/** Resolves once nothing that the claim covers is alive, ignored signals and daemons included. */
export async function endProcesses(claim: Claim, closing: AbortSignal): Promise<void> {
  const wasSpared = new Set<number>();
  let started: number | undefined;
  let politeUntil = politeMs;

  // What we are ending may start more before it goes, so only an empty list is the end.
  for (let targets = await findClaimed(claim); targets.length > 0; targets = await findClaimed(claim)) {
    const signalled = new Map<number, NodeJS.Signals>();

    while (targets.length > 0) {
      started ??= performance.now();
      const elapsed = performance.now() - started;
      const spared = elapsed < limits.loginRefreshMs ? (claim.spared?.() ?? []) : [];
      if (targets.some(({ pid }) => spared.includes(pid)))
        politeUntil = Math.max(politeUntil, elapsed + politeMs);
      if (elapsed > politeUntil + forcefulMs) {
        const pids = targets.map(({ pid }) => pid).join(", ");
        throw new LanesError(
          "process_control_failed",
          `Cannot end the processes ${pids}. End them yourself.`,
        );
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
    // It has just gone, or it has become another user's, which the deadline will report.
    if (!hasCode(error, "ESRCH", "EPERM")) throw error;
  }
}

async function findClaimed({ owners, processes = [] }: Claim): Promise<ProcessIdentity[]> {
  // An attempt may have recorded thousands of shells, so only those whose pids are in use are looked at.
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
    // A bridge that was left alone may have started this very host.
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

/** All the children of a run are tidied at once. They share a listing, which starts after they have asked. */
function freshTable(): Promise<OwnedProcess[]> {
  nextTable ??= sleep(1).then(() => {
    nextTable = undefined;
    return listProcesses();
  });
  return nextTable;
}
