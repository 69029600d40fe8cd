import { parentPort, workerData } from "node:worker_threads";
import type { HostThreadEvent, HostThreadSetup } from "./api/host-thread.ts";
import { problemOf } from "./base/errors.ts";
import { openHost } from "./orchestrator/host.ts";

// A window hosts on a thread of the extension host, so that no commit to disk or start of a process holds up the editor.

function tell(news: HostThreadEvent): void {
  parentPort?.postMessage(news);
}

async function host(setup: HostThreadSetup): Promise<void> {
  const orchestrator = await openHost({ ...setup, kind: "window" });
  if (!orchestrator) return tell({ type: "ended", hadWork: false });

  parentPort?.once("message", () => orchestrator.close());
  tell({ type: "hosting" });
  await orchestrator.closed;
  tell({ type: "ended", hadWork: orchestrator.hadWork });
}

host(workerData).catch((error: unknown) =>
  tell({ type: "ended", hadWork: false, problem: problemOf(error) }),
);
