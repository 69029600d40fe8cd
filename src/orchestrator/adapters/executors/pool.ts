import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import type { ProcessSpec } from "../../../api/bridge.ts";
import { messageOf } from "../../../base/errors.ts";
import type { PoolKey } from "../../ports/executor.ts";
import type { AttemptHandle } from "../../ports/terminal.ts";
import type { Backend } from "./backend.ts";
import type { WarmProcess, WarmProcesses } from "./warm-processes.ts";

const startsWithinMs = 60_000;

/** Runs each attempt as a session in a pool. A pool is a detached pi process, and each environment has one. */
export function poolBackend(warmProcesses: WarmProcesses): Backend {
  function poolOf({ process }: AttemptHandle): WarmProcess | undefined {
    return process && warmProcesses.list("pool").find(({ pid }) => pid === process.pid);
  }

  function poolFor(poolKey: PoolKey): WarmProcess {
    const [running] = warmProcesses.list("pool", poolKey);
    if (running) return running;

    const pool = warmProcesses.expect("pool", poolKey, startsWithinMs);
    const spec = warmProcesses.takeProcessSpec(pool.setup.id) as ProcessSpec;
    startDetached(spec).then(
      () => pool.dismiss(`pi exited as it started. See ${spec.stderrFile}`),
      (error: unknown) => pool.dismiss(`pi could not start: ${messageOf(error)}`),
    );
    return pool;
  }

  return {
    lossReason: "its pool was lost",
    sharing: {
      // Returns false for a pool that has not reconnected yet, because nothing is known about it.
      hasLeft: (handle) => poolOf(handle)?.handles.has(handle.name) === false,
      askToLeave(handle) {
        // A failure can be ignored, because the executor asks again until the attempt has left.
        poolOf(handle)
          ?.joined()
          .then((peer) => peer.call("warm.evict", { handle: handle.name }))
          .catch(() => {});
      },
    },

    start: async ({ name }, { ticket, poolKey }) => poolFor(await poolKey()).open(name, ticket),
    warmUp: poolFor,

    holds: async ({ name }) => warmProcesses.list("pool").some(({ handles }) => handles.has(name)),
    outlived: async (handle) => poolOf(handle) !== undefined,

    /** This also dismisses the idle spares of the other backends. */
    release: async () => warmProcesses.release(),
  };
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
