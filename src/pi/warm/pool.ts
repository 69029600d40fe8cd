import type { Ticket, WarmProcessSetup } from "../../api/bridge.ts";
import { Client, type Host } from "../../client/client.ts";
import type { PiLibrary } from "../bridge/session.ts";
import { redeem } from "../launch-request.ts";
import { isolateSessions, PooledSession } from "./pooled-session.ts";
import type { Sdk } from "./services.ts";

/** Runs headless attempts. A pool survives a change of host, and exits once it has neither a host nor an attempt. */
export function runPool(setup: WarmProcessSetup, sdk: Sdk, library: PiLibrary): void {
  const sessions = new Map<string, PooledSession>();
  /** The number of ended sessions that may still be saving a refreshed login. */
  let logins = 0;
  let isUnwanted = false;
  const client = new Client({
    store: setup.store,
    role: "warm",
    giveUpMs: 5000,
    handlers: {
      "warm.open": ({ handle, ticket }) => void open(handle, ticket),
      "warm.evict": ({ handle }) => sessions.get(handle)?.leave(),
    },
    onConnect: join,
    // The bridges start a host if there is none.
    onLost: exitIfIdle,
    reconnectMs: 1000,
  });
  isolateSessions();
  sdk.initTheme();
  void client.stayConnected();

  async function join(host: Host): Promise<void> {
    const { store: _, ...self } = setup;
    void host.closed.then(exitIfIdle);

    const handles = [...sessions.keys()];
    const isWanted = await host.call("warm.join", { ...self, pid: process.pid, handles });
    isUnwanted = !isWanted;
    if (!isWanted) exitIfIdle();
  }

  async function open(handle: string, ticket: Ticket): Promise<void> {
    const pooled = new PooledSession();
    sessions.set(handle, pooled);

    // If this fails, the host finds the ticket unused and issues another.
    const spec = await redeem(client, ticket).catch(() => null);
    if (spec) await pooled.run(spec, sdk, library);
    sessions.delete(handle);

    logins++;
    void pooled.finishLogin().then(() => {
      logins--;
      if (isUnwanted || !client.connected) exitIfIdle();
    });
    // If this call fails, the next `warm.join` gives the host the same information.
    await client.call("warm.vacated", { id: setup.id, handle }).catch(() => {});
  }

  function exitIfIdle(): void {
    if (sessions.size === 0 && logins === 0) process.exit(0);
  }
}
