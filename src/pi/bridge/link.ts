import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Refusal } from "../../api/attempt-params.ts";
import type { BridgeSetup, Permit } from "../../api/bridge.ts";
import type { ClientApi, HostApi } from "../../api/methods.ts";
import { hasCode, messageOf } from "../../base/errors.ts";
import { Client, type ClientOptions, type Host } from "../../client/client.ts";
import { bareEnvironment, portableEnvironment } from "../../platform/environment.ts";
import type { Handlers } from "../../platform/peer.ts";
import { startServe } from "../../platform/runtime.ts";
import { currentModel } from "./session.ts";

/** Long enough for a reloading window to come back and host again. */
const hostTimeoutMs = 3000;
const farewellMs = 1000;
const reconnectMs = 5000;

export interface LinkOwner {
  handlers: Partial<Handlers<ClientApi>>;
  /** Absent while pi has no session. */
  context: () => ExtensionContext | undefined;
  /** It is false if pi started with another model than the child's, which the host must not take over. */
  hasItsModel: () => boolean;
  /** The host does not know this attempt, or has ended it. */
  onDisowned: () => void;
}

/** The bridge's line to whichever process is the host. It starts one if it is left alone. Nothing here rejects. */
export class Link {
  /** How anything in this pi comes by a host. */
  readonly reach: Pick<ClientOptions, "spawnHost" | "timeoutMs">;
  isClosed = false;
  private readonly setup: BridgeSetup;
  private readonly owner: LinkOwner;
  private readonly env = portableEnvironment(process.env);
  private readonly client: Client;

  constructor(setup: BridgeSetup, owner: LinkOwner) {
    this.setup = setup;
    this.owner = owner;
    this.reach = {
      timeoutMs: hostTimeoutMs,
      spawnHost: () => startServe(setup.runtime, setup.project, bareEnvironment(this.env)),
    };
    this.client = new Client({
      store: setup.project.store,
      role: "bridge",
      handlers: owner.handlers,
      ...this.reach,
      onConnect: (host) => this.join(host),
      onLost: (error) => {
        // Another checkout may be at our path by now. The next host resumes this child in the right one.
        if (hasCode(error, "checkout_moved")) owner.onDisowned();
        else owner.context()?.ui.setStatus("pi-lanes", `Pi Lanes: ${messageOf(error)}`);
      },
      reconnectMs,
    });
  }

  connect(): void {
    void this.client.stayConnected();
  }

  /** Joining again tells the host the new model. So does the next connection, if this one fails. */
  announceModel(): void {
    if (this.client.connected) this.join(this.client.connected).catch(() => {});
  }

  /** Resolves once a host has heard, or none could be had. */
  async notify(news: HostApi["bridge.notify"]["params"]): Promise<void> {
    // A missed ring costs time and never a result: the next host reads the report file.
    await this.client.call("bridge.notify", news).catch(() => {});
  }

  get isConnected(): boolean {
    return this.client.connected !== undefined;
  }

  /** Resolves once the child may send a request, or to `undefined` if no host could be had. */
  proceed(request: HostApi["bridge.proceed"]["params"]): Promise<Permit | undefined> {
    return this.client.call("bridge.proceed", request).catch(() => undefined);
  }

  tellResponse(refusal: Refusal | undefined): void {
    // If this is lost, the next call of `proceed` says the same.
    this.client.connected?.call("bridge.responded", { refusal }).catch(() => {});
  }

  /** Only a host that is there now can witness a person's exit, so none is summoned. */
  async close(wasQuitByUser: boolean): Promise<void> {
    const farewell = wasQuitByUser ? this.client.connected?.call("bridge.leaving", {}) : undefined;
    const timeout = new Promise((resolve) => setTimeout(resolve, farewellMs));
    await Promise.race([farewell, timeout]).catch(() => {});
    this.isClosed = true;
    this.client.close();
  }

  private async join(host: Host): Promise<void> {
    const { address, secret, isEnvironmentBorrowed } = this.setup;
    const context = this.owner.context();
    const model = context && this.owner.hasItsModel() ? currentModel(context) : undefined;

    const isWanted = await host.call("bridge.join", {
      ...address,
      secret,
      env: this.env,
      isEnvironmentBorrowed,
      model: model && `${model.provider}/${model.id}`,
      thinking: context?.thinkingLevel,
    });
    this.owner.context()?.ui.setStatus("pi-lanes", undefined);
    if (!isWanted) this.owner.onDisowned();
  }
}
