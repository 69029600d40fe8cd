import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import type { ProcessSpec } from "../../../api/bridge.ts";
import { messageOf } from "../../../base/errors.ts";
import type { AttemptStart, PoolKey } from "../../ports/executor.ts";
import type { AttemptHandle } from "../../ports/terminal.ts";
import type { Backend } from "./backend.ts";
import type { WarmProcess, WarmProcesses } from "./warm-processes.ts";

const startsWithinMs = 60_000;

/** Runs each attempt as a session in a pool. A pool is a detached pi process, and each environment has one. */
export class PoolBackend implements Backend {
  readonly lossReason = "its pool was lost";
  private readonly warmProcesses: WarmProcesses;

  readonly sharing = {
    // Returns false for a pool that has not reconnected yet, because nothing is known about it.
    hasLeft: (handle: AttemptHandle): boolean => this.poolOf(handle)?.handles.has(handle.name) === false,
    askToLeave: (handle: AttemptHandle): void => {
      // A failure can be ignored, because the executor asks again until the attempt has left.
      this.poolOf(handle)
        ?.joined()
        .then((peer) => peer.call("warm.evict", { handle: handle.name }))
        .catch(() => {});
    },
  };

  constructor(warmProcesses: WarmProcesses) {
    this.warmProcesses = warmProcesses;
  }

  async start({ name }: AttemptHandle, { ticket, poolKey }: AttemptStart): Promise<void> {
    await this.poolFor(await poolKey()).open(name, ticket);
  }

  warmUp(poolKey: PoolKey): void {
    this.poolFor(poolKey);
  }

  async holds({ name }: AttemptHandle): Promise<boolean> {
    return this.warmProcesses.list("pool").some(({ handles }) => handles.has(name));
  }

  async outlived(handle: AttemptHandle): Promise<boolean> {
    return this.poolOf(handle) !== undefined;
  }

  /** This also dismisses the idle spares of the other backends. */
  async release(): Promise<void> {
    this.warmProcesses.release();
  }

  private poolOf({ process }: AttemptHandle): WarmProcess | undefined {
    return process && this.warmProcesses.list("pool").find(({ pid }) => pid === process.pid);
  }

  private poolFor(poolKey: PoolKey): WarmProcess {
    const [running] = this.warmProcesses.list("pool", poolKey);
    if (running) return running;

    const pool = this.warmProcesses.expect("pool", poolKey, startsWithinMs);
    const spec = this.warmProcesses.takeProcessSpec(pool.setup.id) as ProcessSpec;
    startDetached(spec).then(
      () => pool.dismiss(`pi exited as it started. See ${spec.stderrFile}`),
      (error: unknown) => pool.dismiss(`pi could not start: ${messageOf(error)}`),
    );
    return pool;
  }
}

/** Starts a detached pi, and resolves when it exits. */
async function startDetached({ file, extension, args, cwd, env, stderrFile }: ProcessSpec): Promise<void> {
  const stderr = openSync(stderrFile, "w", 0o600);
  const pi = spawn(file, ["--extension", extension, ...args], {
    cwd,
    env,
    detached: true,
    stdio: ["ignore", "ignore", stderr],
  });
  closeSync(stderr);
  pi.unref();
  await once(pi, "exit");
}
