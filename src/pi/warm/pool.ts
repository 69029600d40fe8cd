import type { StandbySetup, Ticket } from "../../api/bridge.ts";
import { Client, type Host } from "../../client/client.ts";
import type { PiLibrary } from "../bridge/session.ts";
import { redeem } from "../launch-request.ts";
import { divideProcess, Tenant } from "./pooled-session.ts";
import type { Sdk } from "./services.ts";

/** Hosts headless attempts. It works on through a change of host, and exits once it has neither a host nor an attempt. */
export class Pool {
  private readonly setup: StandbySetup;
  private readonly sdk: Sdk;
  private readonly library: PiLibrary;
  private readonly client: Client;
  private readonly tenants = new Map<string, Tenant>();
  /** How many sessions that have left may still be saving a refreshed login. */
  private logins = 0;
  private isUnwanted = false;

  constructor(setup: StandbySetup, sdk: Sdk, library: PiLibrary) {
    this.setup = setup;
    this.sdk = sdk;
    this.library = library;
    this.client = new Client({
      store: setup.store,
      role: "standby",
      giveUpMs: 5000,
      handlers: {
        "standby.open": ({ seat, ticket }) => void this.open(seat, ticket),
        "standby.evict": ({ seat }) => this.tenants.get(seat)?.leave(),
      },
      greet: (host) => this.join(host),
      // The bridges start a host if there is none.
      onLost: () => this.exitIfIdle(),
      redialMs: 1000,
    });
    divideProcess();
    sdk.initTheme();
  }

  dial(): void {
    void this.client.stayConnected();
  }

  private async join(host: Host): Promise<void> {
    const { store: _, ...self } = this.setup;
    void host.closed.then(() => this.exitIfIdle());

    const isWanted = await host.call("standby.join", {
      ...self,
      pid: process.pid,
      seats: [...this.tenants.keys()],
    });
    this.isUnwanted = !isWanted;
    if (!isWanted) this.exitIfIdle();
  }

  private async open(seat: string, ticket: Ticket): Promise<void> {
    const tenant = new Tenant(this.sdk, this.library);
    this.tenants.set(seat, tenant);

    // The host finds a ticket unused, and issues another.
    const order = await redeem(this.client, ticket).catch(() => null);
    if (order) await tenant.live(order);
    this.tenants.delete(seat);

    this.logins++;
    void tenant.finishLogin().then(() => {
      this.logins--;
      if (this.isUnwanted || !this.client.connected) this.exitIfIdle();
    });
    // If this is lost, the next join says the same.
    await this.client.call("standby.vacated", { id: this.setup.id, seat }).catch(() => {});
  }

  private exitIfIdle(): void {
    if (this.tenants.size === 0 && this.logins === 0) process.exit(0);
  }
}
