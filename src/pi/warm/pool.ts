import type { Ticket, WarmProcessSetup } from "../../api/bridge.ts";
import { Client, type Host } from "../../client/client.ts";
import type { PiLibrary } from "../bridge/session.ts";
import { redeem } from "../launch-request.ts";
import { isolateSessions, PooledSession } from "./pooled-session.ts";
import type { Sdk } from "./services.ts";

/** Runs headless attempts. A pool survives a change of host, and exits once it has neither a host nor an attempt. */
export class Pool {
  private readonly setup: WarmProcessSetup;
  private readonly sdk: Sdk;
  private readonly library: PiLibrary;
  private readonly client: Client;
  private readonly sessions = new Map<string, PooledSession>();
  /** The number of ended sessions that may still be saving a refreshed login. */
  private logins = 0;
  private isUnwanted = false;

  constructor(setup: WarmProcessSetup, sdk: Sdk, library: PiLibrary) {
    this.setup = setup;
    this.sdk = sdk;
    this.library = library;
    this.client = new Client({
      store: setup.store,
      role: "warm",
      giveUpMs: 5000,
      handlers: {
        "warm.open": ({ handle, ticket }) => void this.open(handle, ticket),
        "warm.evict": ({ handle }) => this.sessions.get(handle)?.leave(),
      },
      onConnect: (host) => this.join(host),
      // The bridges start a host if there is none.
      onLost: () => this.exitIfIdle(),
      reconnectMs: 1000,
    });
    isolateSessions();
    sdk.initTheme();
  }

  connect(): void {
    void this.client.stayConnected();
  }

  private async join(host: Host): Promise<void> {
    const { store: _, ...self } = this.setup;
    void host.closed.then(() => this.exitIfIdle());

    const handles = [...this.sessions.keys()];
    const isWanted = await host.call("warm.join", { ...self, pid: process.pid, handles });
    this.isUnwanted = !isWanted;
    if (!isWanted) this.exitIfIdle();
  }

  private async open(handle: string, ticket: Ticket): Promise<void> {
    const pooled = new PooledSession(this.sdk, this.library);
    this.sessions.set(handle, pooled);

    // If this fails, the host finds the ticket unused and issues another.
    const spec = await redeem(this.client, ticket).catch(() => null);
    if (spec) await pooled.run(spec);
    this.sessions.delete(handle);

    this.logins++;
    void pooled.finishLogin().then(() => {
      this.logins--;
      if (this.isUnwanted || !this.client.connected) this.exitIfIdle();
    });
    // If this call fails, the next `warm.join` gives the host the same information.
    await this.client.call("warm.vacated", { id: this.setup.id, handle }).catch(() => {});
  }

  private exitIfIdle(): void {
    if (this.sessions.size === 0 && this.logins === 0) process.exit(0);
  }
}
