import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { messageOf, type Problem } from "../../../protocol/errors.ts";
import { limits } from "../../../protocol/limits.ts";
import { type Runtime, runtimeFile } from "../../../protocol/runtime.ts";
import { type Input, outOfMemory, type Step } from "./messages.ts";

/** One script, in QuickJS on a thread of its own, where it can stall nothing else. */
export class Sandbox {
  private readonly worker: Worker;
  private readonly ready: Promise<unknown>;

  constructor(runtime: Runtime) {
    this.worker = new Worker(runtimeFile(runtime, "sandbox.cjs"), {
      workerData: runtimeFile(runtime, "prelude.js"),
      env: {},
      execArgv: [],
      // Deep enough that QuickJS reports an endless recursion before the thread itself overflows.
      resourceLimits: { stackSizeMb: 32, maxYoungGenerationSizeMb: 2 },
    });
    this.ready = once(this.worker, "message");
  }

  /** Runs the script until it needs another input. A script that breaks a limit ends in this step. */
  async step(input: Input, cancel: AbortSignal): Promise<Step> {
    await this.ready;
    const timeout = AbortSignal.timeout(limits.scriptStepMs);

    try {
      this.worker.postMessage(input);
      const [text] = await once(this.worker, "message", { signal: AbortSignal.any([timeout, cancel]) });
      return JSON.parse(text) as Step;
    } catch (error) {
      cancel.throwIfAborted();
      return { calls: [], log: [], end: { state: "failed", problem: explain(error, timeout.aborted) } };
    }
  }

  async close(): Promise<void> {
    await this.worker.terminate();
  }
}

function explain(error: unknown, timedOut: boolean): Problem {
  if (timedOut) {
    return {
      code: "limit",
      message: "The script ran for over 5 s without waiting for a child. Look for an endless loop.",
    };
  }
  if (/out of memory|^null$/.test(messageOf(error))) return outOfMemory;
  return { code: "script_failed", message: `The script could not go on: ${messageOf(error)}` };
}
