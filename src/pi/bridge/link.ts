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

/** This is long enough for a reloading window to become the host again. */
const hostTimeoutMs = 3000;
const leavingTimeoutMs = 1000;
const reconnectMs = 5000;

export interface LinkOwner {
  handlers: Partial<Handlers<ClientApi>>;
  /** Absent while pi has no session. */
  context: () => ExtensionContext | undefined;
  /** Returns `false` if pi started with the wrong model, which the host must not record as the child's model. */
  hasItsModel: () => boolean;
  /** The host does not know this attempt, or has ended it. */
  onDisowned: () => void;
}

/** The bridge's connection to the current host. It starts a host if there is none. No method rejects. */
export class Link {
  /** How any client in this pi waits for a host or starts one. */
  readonly hostAccess: Pick<ClientOptions, "spawnHost" | "timeoutMs">;
  isClosed = false;
  private readonly setup: BridgeSetup;
  private readonly owner: LinkOwner;
  private readonly env = portableEnvironment(process.env);
  private readonly client: Client;

  constructor(setup: BridgeSetup, owner: LinkOwner) {
    this.setup = setup;
    this.owner = owner;
    this.hostAccess = {
      timeoutMs: hostTimeoutMs,
      spawnHost: () => startServe(setup.runtime, setup.project, bareEnvironment(this.env)),
    };
    this.client = new Client({
      store: setup.project.store,
      role: "bridge",
      handlers: owner.handlers,
      ...this.hostAccess,
      onConnect: (host) => this.join(host),
      onLost: (error) => {
        // Another checkout may now be at this path. The next host resumes this child in the right checkout.
        if (hasCode(error, "checkout_moved")) owner.onDisowned();
        else owner.context()?.ui.setStatus("pi-lanes", `Pi Lanes: ${messageOf(error)}`);
      },
      reconnectMs,
    });
  }

  connect(): void {
    void this.client.stayConnected();
  }

  /** Joins again to tell the host the new model. If this fails, the next connection sends the model. */
  announceModel(): void {
    if (this.client.connected) this.join(this.client.connected).catch(() => {});
  }

  /** Resolves once a host has received the notification, or no host could be reached. */
  async notify(params: HostApi["bridge.notify"]["params"]): Promise<void> {
    // A lost notification only causes a delay, because the next host reads the report file.
    await this.client.call("bridge.notify", params).catch(() => {});
  }

  get isConnected(): boolean {
    return this.client.connected !== undefined;
  }

  /** Resolves once the child may send a request, or to `undefined` if no host could be reached. */
  proceed(request: HostApi["bridge.proceed"]["params"]): Promise<Permit | undefined> {
    return this.client.call("bridge.proceed", request).catch(() => undefined);
  }

  reportResponse(refusal: Refusal | undefined): void {
    // If this call fails, the next call of `proceed` gives the host the same information.
    this.client.connected?.call("bridge.responded", { refusal }).catch(() => {});
  }

  /** Closes the connection. Only a connected host can observe that the user quit, so this never starts a host. */
  async close(wasQuitByUser: boolean): Promise<void> {
    const leaving = wasQuitByUser ? this.client.connected?.call("bridge.leaving", {}) : undefined;
    const timeout = new Promise((resolve) => setTimeout(resolve, leavingTimeoutMs));
    await Promise.race([leaving, timeout]).catch(() => {});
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
