import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, LanesError } from "../../base/errors.ts";
import { Client } from "../../client/client.ts";
import { openHost } from "../../orchestrator/host.ts";
import type { Invocation } from "../invocation.ts";

/** For a host that was started on demand to make way. */
const lockTimeoutMs = 5000;

/** On demand, it answers with one line as soon as the project has a host, and exits when nothing needs it. */
export async function serve(invocation: Invocation, onDemand: boolean): Promise<number> {
  // Node 22 warns that its SQLite module is experimental, which a person can do nothing about.
  process.removeAllListeners("warning");

  const { project, packageFolder } = invocation;
  const options = { project, runtime: invocation.runtime(), kind: "serve", onDemand } as const;
  const deadline = performance.now() + (onDemand ? 0 : lockTimeoutMs);

  let orchestrator = await openHost(options);
  while (!orchestrator && performance.now() < deadline) {
    const client = new Client({ store: project.store, role: "command", packageFolder, giveUpMs: 100 });
    await client
      .call("host.makeWay", {})
      .catch((error: unknown) => {
        // If it has gone by itself, so much the better. A host that is starting is given until the deadline.
        if (hasCode(error, "version_mismatch")) throw error;
      })
      .finally(() => client.close());
    orchestrator = await sleep(50).then(() => openHost(options));
  }

  if (!orchestrator && !onDemand) {
    throw new LanesError("host_exists", `${project.root} already has a host. "pi-lanes status" names it.`);
  }

  const host = orchestrator ? { pid: process.pid, kind: "serve" } : null;
  const greeting = `Hosting ${project.root}. Ctrl-C ends this host; children work on, and start another.`;
  console.log(invocation.json ? JSON.stringify({ host }) : greeting);

  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => orchestrator?.close());
  const failure = await orchestrator?.closed;
  if (failure) console.error(failure.message);
  return failure ? 1 : 0;
}
