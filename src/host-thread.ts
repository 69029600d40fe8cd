import { parentPort, workerData } from "node:worker_threads";
import { Orchestrator } from "./orchestrator/orchestrator.ts";
import { problemOf } from "./protocol/errors.ts";
import type { HostThreadNews, HostThreadSetup } from "./protocol/hosting.ts";

// A window hosts on a thread of the extension host, so that no commit to disk or start of a process holds up the editor.

function tell(news: HostThreadNews): void {
  parentPort?.postMessage(news);
}

async function host(setup: HostThreadSetup): Promise<void> {
  const orchestrator = await Orchestrator.open({ ...setup, kind: "window" });
  if (!orchestrator) return tell({ type: "ended", hadWork: false });

  parentPort?.once("message", () => orchestrator.close());
  tell({ type: "hosting" });
  await orchestrator.closed;
  tell({ type: "ended", hadWork: orchestrator.hadWork });
}

host(workerData).catch((error: unknown) =>
  tell({ type: "ended", hadWork: false, problem: problemOf(error) }),
);
