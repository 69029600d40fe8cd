import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, LanesError } from "../../base/errors.ts";
import { Client } from "../../client/client.ts";
import { openHost } from "../../orchestrator/host.ts";
import type { Invocation } from "../invocation.ts";

/** How long to wait for an on-demand host to close. */
const lockTimeoutMs = 5000;

/** Runs the host. With `onDemand`, it prints one line once the project has a host, and exits when it is idle. */
export async function serve(invocation: Invocation, onDemand: boolean): Promise<number> {
  // Node 22 warns that its SQLite module is experimental, and the user can do nothing about that.
  process.removeAllListeners("warning");

  const { project, packageFolder } = invocation;
  const options = { project, runtime: invocation.runtime(), kind: "serve", onDemand } as const;
  const deadline = performance.now() + (onDemand ? 0 : lockTimeoutMs);

  let server = await openHost(options);
  while (!server && performance.now() < deadline) {
    const client = new Client({ store: project.store, role: "command", packageFolder, giveUpMs: 100 });
    await client
      .call("host.makeWay", {})
      .catch((error: unknown) => {
        // Other errors are harmless: the host has already gone, or it is still starting and we try again.
        if (hasCode(error, "version_mismatch")) throw error;
      })
      .finally(() => client.close());
    server = await sleep(50).then(() => openHost(options));
  }

  if (!server && !onDemand) {
    throw new LanesError(
      "host_exists",
      `${project.root} already has a host. Run "pi-lanes status" to see which process that is.`,
    );
  }

  const host = server ? { pid: process.pid, kind: "serve" } : null;
  const greeting = `Hosting ${project.root}. Ctrl-C ends this host. Running children continue, and start a new host.`;
  console.log(invocation.json ? JSON.stringify({ host }) : greeting);

  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => server?.close());
  const failure = await server?.closed;
  if (failure) console.error(failure.message);
  return failure ? 1 : 0;
}
