import { Worker } from "node:worker_threads";
import type { HostThreadEvent, HostThreadSetup } from "../../api/host-thread.ts";
import { LanesError, problemOf } from "../../base/errors.ts";
import { type Runtime, runtimeFile } from "../../platform/runtime.ts";
import { windowEnvironment } from "./environment.ts";

/** The window's handle on the orchestrator, which runs in a worker thread. */
export interface Hosting {
  runtime: Runtime;
  /** Stops hosting the project. Returns whether unfinished work remains. */
  close(): Promise<boolean>;
}

/** Tries to make this window the project's host. A crashed thread releases the project, like a crashed process. */
export async function startHosting(
  setup: HostThreadSetup,
  onCrash: (error: Error) => void,
): Promise<Hosting | undefined> {
  const thread = new Worker(runtimeFile(setup.runtime, "host-thread.cjs"), {
    workerData: setup,
    // The host must find git and tmux on the same PATH that Doctor checks.
    env: { ...process.env, PATH: windowEnvironment().PATH },
    execArgv: [],
  });
  const hosting = Promise.withResolvers<undefined>();
  const ending = Promise.withResolvers<HostThreadEvent & { type: "ended" }>();

  thread.on("message", (event: HostThreadEvent) =>
    event.type === "hosting" ? hosting.resolve(undefined) : ending.resolve(event),
  );
  thread.on("error", (error: Error) => {
    onCrash(error);
    ending.resolve({ type: "ended", hadWork: true, problem: problemOf(error) });
  });
  const ended = ending.promise.finally(() => void thread.terminate());

  const early = await Promise.race([hosting.promise, ended]);
  if (early?.problem) throw new LanesError(early.problem.code, early.problem.message);
  if (early) return undefined;

  return {
    runtime: setup.runtime,
    async close() {
      thread.postMessage("close");
      return (await ended).hadWork;
    },
  };
}
