import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { BackendName } from "../../../api/params.ts";
import { ifMissing } from "../../../base/errors.ts";
import { endProcesses, hasProcesses } from "../../../platform/end-processes.ts";
import type { ProcessIdentity } from "../../../platform/processes.ts";
import { identify, liveness } from "../../../platform/processes.ts";
import type { Attempt, Child } from "../../domain/state.ts";
import { ownerOf } from "../../domain/state.ts";
import type {
  AttemptCleanup,
  AttemptStart,
  Executor,
  ExitCircumstances,
  PoolKey,
} from "../../ports/executor.ts";
import { attemptHandle } from "../../ports/terminal.ts";
import type { Backend } from "./backend.ts";
import { forgetCommand, runCommand } from "./commands.ts";

/** A pool gives a session two seconds to end, so only a frozen pool takes this long. */
const leavesWithinMs = 30_000;
const askEveryMs = 50;

export class LocalExecutor implements Executor {
  readonly liveness = liveness;
  readonly hasProcesses = hasProcesses;
  readonly endProcesses = endProcesses;
  readonly runCommand = runCommand;
  readonly forgetCommand = forgetCommand;
  private readonly backends: Record<BackendName, Backend>;
  private readonly closing: AbortSignal;

  constructor(backends: Record<BackendName, Backend>, closing: AbortSignal) {
    this.backends = backends;
    this.closing = closing;
  }

  obstacle(backend: BackendName): string | undefined {
    return this.backends[backend].obstacle?.();
  }

  start(child: Child, attempt: Attempt, start: AttemptStart): Promise<void> {
    return this.backends[attempt.backend].start(attemptHandle(child, attempt), start);
  }

  warmUp(backend: BackendName, poolKey: PoolKey, spares: number): void {
    this.backends[backend].warmUp?.(poolKey, spares);
  }

  isStarting(child: Child, attempt: Attempt): Promise<boolean> {
    return this.backends[attempt.backend].holds(attemptHandle(child, attempt));
  }

  async hasExited(child: Child, attempt: Attempt): Promise<boolean> {
    if (!attempt.redeemed || this.backends[attempt.backend].sharing?.hasLeft(attemptHandle(child, attempt)))
      return true;
    return (await liveness(attempt.redeemed.process)) === "dead";
  }

  async circumstancesOfExit(child: Child, attempt: Attempt): Promise<ExitCircumstances> {
    const backend = this.backends[attempt.backend];
    return {
      backendLoss: (await backend.outlived(attemptHandle(child, attempt))) ? undefined : backend.lossReason,
      hasMachineRestarted: attempt.redeemed?.process.boot !== (await identify(process.pid))?.boot,
    };
  }

  async endAttempts(
    child: Child,
    attempts: Attempt[],
    { shellsFile, needsTimeToExit }: AttemptCleanup,
  ): Promise<void> {
    const owners = attempts.map((attempt) => ownerOf(child, attempt));
    const processes = await Promise.all(attempts.map((attempt) => this.processToEnd(child, attempt)));
    const agents = processes.filter((each) => each !== undefined);
    const shells = await Promise.all(attempts.map((attempt) => readShells(shellsFile(attempt))));

    const spared = (): number[] => (needsTimeToExit() ? agents.map(({ pid }) => pid) : []);
    await endProcesses({ owners, processes: [...agents, ...shells.flat()], spared }, this.closing);
  }

  async release(): Promise<void> {
    await Promise.all(Object.values(this.backends).map((backend) => backend.release()));
  }

  /** Returns the process to end, if any. A pooled attempt is asked to leave first, as its pool has other children. */
  private async processToEnd(child: Child, attempt: Attempt): Promise<ProcessIdentity | undefined> {
    const { sharing } = this.backends[attempt.backend];
    const deadline = performance.now() + leavesWithinMs;

    while (sharing) {
      if (await this.hasExited(child, attempt)) return undefined;
      if (performance.now() > deadline) break;

      sharing.askToLeave(attemptHandle(child, attempt));
      await sleep(askEveryMs, undefined, { signal: this.closing });
    }
    return attempt.redeemed?.process;
  }
}

/** Reads the shells that the bridge listed. A shell may hide the variable that marks it as ours, as on macOS. */
async function readShells(file: string): Promise<ProcessIdentity[]> {
  const text = (await readFile(file, "utf8").catch(ifMissing)) ?? "";
  // A crash may have cut a line short.
  const lines = text.split("\n").filter((line) => /^\{[^{]*\}$/.test(line));
  return lines.map((line) => JSON.parse(line) as ProcessIdentity);
}
