import { Worker } from "node:worker_threads";
import type { HostThreadEvent, HostThreadSetup } from "../../api/host-thread.ts";
import { LanesError, problemOf } from "../../base/errors.ts";
import { type Runtime, runtimeFile } from "../../platform/runtime.ts";
import { windowEnvironment } from "./environment.ts";

/** The orchestrator, as much as a window knows of it. */
export interface Hosting {
  runtime: Runtime;
  /** Lets go of the project, and says whether work was left. */
  close(): Promise<boolean>;
}

/** Tries to make this window the project's host. A thread that crashes lets go as a process would. */
export async function startHosting(
  setup: HostThreadSetup,
  onCrash: (error: Error) => void,
): Promise<Hosting | undefined> {
  const thread = new Worker(runtimeFile(setup.runtime, "host-thread.cjs"), {
    workerData: setup,
    // git and tmux are to be found where Doctor finds them.
    env: { ...process.env, PATH: windowEnvironment().PATH },
    execArgv: [],
  });
  const hosting = Promise.withResolvers<undefined>();
  const ending = Promise.withResolvers<HostThreadEvent & { type: "ended" }>();

  thread.on("message", (news: HostThreadEvent) =>
    news.type === "hosting" ? hosting.resolve(undefined) : ending.resolve(news),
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
