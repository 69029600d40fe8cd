import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { messageOf, type Problem } from "../../../base/errors.ts";
import { limits } from "../../../base/limits.ts";
import { type Runtime, runtimeFile } from "../../../platform/runtime.ts";
import type { RunningScript } from "../../ports/script-engine.ts";
import { outOfMemory, type ScriptInput, type ScriptStep } from "../../ports/script-engine.ts";

const lookEveryMs = 250;

/** Runs one script in QuickJS on its own thread, so that the script cannot block anything else. */
export class ThreadedScript implements RunningScript {
  private readonly worker: Worker;
  private readonly ready: Promise<unknown>;

  constructor(runtime: Runtime) {
    this.worker = new Worker(runtimeFile(runtime, "script-thread.cjs"), {
      workerData: runtimeFile(runtime, "prelude.js"),
      env: {},
      execArgv: [],
      // Deep enough that QuickJS reports an endless recursion before the thread itself overflows.
      resourceLimits: { stackSizeMb: 32, maxYoungGenerationSizeMb: 2 },
    });
    this.ready = once(this.worker, "message");
  }

  async step(input: ScriptInput, cancel: AbortSignal): Promise<ScriptStep> {
    await this.ready;
    const overrun = new AbortController();
    const watch = this.watchTime(overrun);

    try {
      this.worker.postMessage(input);
      const [text] = await once(this.worker, "message", {
        signal: AbortSignal.any([overrun.signal, cancel]),
      });
      return JSON.parse(text) as ScriptStep;
    } catch (error) {
      cancel.throwIfAborted();
      const problem = explain(error, overrun.signal.aborted);
      return { calls: [], log: [], end: { state: "failed", problem } };
    } finally {
      clearInterval(watch);
    }
  }

  /** Aborts a step by the thread's CPU time, so a stalled machine fails no script. Most steps end before a check. */
  private watchTime(overrun: AbortController): NodeJS.Timeout {
    let first: NodeJS.CpuUsage | undefined;

    const look = async (): Promise<void> => {
      first ??= await this.worker.cpuUsage();
      const { user, system } = await this.worker.cpuUsage(first);
      if ((user + system) / 1000 + lookEveryMs >= limits.scriptStepMs) overrun.abort();
    };
    // The check fails if the thread has ended. The step then fails by itself.
    return setInterval(() => look().catch(() => {}), lookEveryMs);
  }

  async close(): Promise<void> {
    await this.worker.terminate();
  }
}

function explain(error: unknown, timedOut: boolean): Problem {
  if (timedOut) {
    const message = "The script ran for over 5 s without waiting for a child. Look for an endless loop.";
    return { code: "limit", message };
  }
  if (/out of memory|^null$/.test(messageOf(error))) return outOfMemory;
  return { code: "script_failed", message: `The script could not continue: ${messageOf(error)}` };
}
