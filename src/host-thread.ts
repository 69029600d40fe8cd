import { parentPort, workerData } from "node:worker_threads";
import type { HostThreadEvent, HostThreadSetup } from "./api/host-thread.ts";
import { problemOf } from "./base/errors.ts";
import { openHost } from "./orchestrator/host.ts";

// A window runs its host on a worker thread, so that disk writes and process starts do not block the editor.

function post(event: HostThreadEvent): void {
  parentPort?.postMessage(event);
}

async function host(setup: HostThreadSetup): Promise<void> {
  const server = await openHost({ ...setup, kind: "window" });
  if (!server) return post({ type: "ended", hadWork: false });

  parentPort?.once("message", () => server.close());
  post({ type: "hosting" });
  await server.closed;
  post({ type: "ended", hadWork: server.hadWork });
}

host(workerData).catch((error: unknown) =>
  post({ type: "ended", hadWork: false, problem: problemOf(error) }),
);
