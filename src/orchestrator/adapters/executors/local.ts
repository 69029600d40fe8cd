import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { BackendName } from "../../../api/params.ts";
import { ifMissing } from "../../../base/errors.ts";
import { endProcesses, hasProcesses } from "../../../platform/end-processes.ts";
import type { ProcessIdentity } from "../../../platform/processes.ts";
import { identify, liveness } from "../../../platform/processes.ts";
import type { Attempt, Child } from "../../domain/state.ts";
import { ownerOf } from "../../domain/state.ts";
import type { Executor } from "../../ports/executor.ts";
import { attemptHandle } from "../../ports/terminal.ts";
import type { Backend } from "./backend.ts";
import { forgetCommand, runCommand } from "./commands.ts";

/** A pool gives a session two seconds to end, so only a frozen pool takes this long. */
const leavesWithinMs = 30_000;
const askEveryMs = 50;

export function localExecutor(backends: Record<BackendName, Backend>, closing: AbortSignal): Executor {
  async function hasExited(child: Child, attempt: Attempt): Promise<boolean> {
    if (!attempt.redeemed || backends[attempt.backend].sharing?.hasLeft(attemptHandle(child, attempt)))
      return true;
    return (await liveness(attempt.redeemed.process)) === "dead";
  }

  /** Returns the process to end, if any. A pooled attempt is asked to leave first, as its pool has other children. */
  async function processToEnd(child: Child, attempt: Attempt): Promise<ProcessIdentity | undefined> {
    const { sharing } = backends[attempt.backend];
    const deadline = performance.now() + leavesWithinMs;

    while (sharing) {
      if (await hasExited(child, attempt)) return undefined;
      if (performance.now() > deadline) break;

      sharing.askToLeave(attemptHandle(child, attempt));
      await sleep(askEveryMs, undefined, { signal: closing });
    }
    return attempt.redeemed?.process;
  }

  return {
    liveness,
    hasProcesses,
    endProcesses,
    runCommand,
    forgetCommand,
    obstacle: (backend) => backends[backend].obstacle?.(),
    start: (child, attempt, start) => backends[attempt.backend].start(attemptHandle(child, attempt), start),

    warmUp: (backend, poolKey, spares) => backends[backend].warmUp?.(poolKey, spares),

    isStarting: (child, attempt) => backends[attempt.backend].holds(attemptHandle(child, attempt)),
    hasExited,

    async circumstancesOfExit(child, attempt) {
      const backend = backends[attempt.backend];
      return {
        backendLoss: (await backend.outlived(attemptHandle(child, attempt))) ? undefined : backend.lossReason,
        hasMachineRestarted: attempt.redeemed?.process.boot !== (await identify(process.pid))?.boot,
      };
    },

    async endAttempts(child, attempts, { shellsFile, needsTimeToExit }) {
      const owners = attempts.map((attempt) => ownerOf(child, attempt));
      const processes = await Promise.all(attempts.map((attempt) => processToEnd(child, attempt)));
      const agents = processes.filter((each) => each !== undefined);
      const shells = await Promise.all(attempts.map((attempt) => readShells(shellsFile(attempt))));

      const spared = (): number[] => (needsTimeToExit() ? agents.map(({ pid }) => pid) : []);
      await endProcesses({ owners, processes: [...agents, ...shells.flat()], spared }, closing);
    },

    async release() {
      await Promise.all(Object.values(backends).map((backend) => backend.release()));
    },
  };
}

/** Reads the shells that the bridge listed. A shell may hide the variable that marks it as ours, as on macOS. */
async function readShells(file: string): Promise<ProcessIdentity[]> {
  const text = (await readFile(file, "utf8").catch(ifMissing)) ?? "";
  // A crash may have cut a line short.
  const lines = text.split("\n").filter((line) => /^\{[^{]*\}$/.test(line));
  return lines.map((line) => JSON.parse(line) as ProcessIdentity);
}
