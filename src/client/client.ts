import { once } from "node:events";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { connect } from "node:net";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { ClientApi, HostApi } from "../api/methods.ts";
import { hasCode, LanesError } from "../base/errors.ts";
import { limits } from "../base/limits.ts";
import { protocolVersion, version } from "../base/version.ts";
import { endOlderServe, findHostProcess, frozenHost, storeRemoved } from "../platform/host-process.ts";
import { type Handlers, Peer } from "../platform/peer.ts";
import { addressFile, hostLogFile, journalFile } from "../platform/project.ts";
import { installedBuild } from "../platform/runtime.ts";
import { isPrivate } from "../platform/sockets.ts";
import { watchHost } from "./watchdog.ts";

export type Host = Peer<HostApi>;

export interface ClientOptions {
  store: string;
  role: HostApi["hello"]["params"]["role"];
  handlers?: Partial<Handlers<ClientApi>>;
  /** Starts a host, or rejects if none can start. Without this option, the client only waits for a host. */
  spawnHost?: () => Promise<void>;
  /** The package that `spawnHost` starts a host from. With this option, the client replaces an outdated `serve`. */
  packageFolder?: string;
  /** How long to wait for another process to start a host before calling `spawnHost`. */
  timeoutMs?: number;
  giveUpMs?: number;
  /** Runs on each new connection, before any other call. */
  onConnect?: (host: Host) => Promise<void>;
  /** With this option, the client reconnects as soon as it loses its host, and reports here if it cannot. */
  onLost?: (error: unknown) => void;
  /** With this option too, the client tries again this long after each failure, until it is closed. */
  reconnectMs?: number;
}

const connectEveryMs = 50;
const spawnHostEveryMs = 500;
const hostsPerCall = 5;
/** A service manager may restart the old version again and again. After this many replacements, we accept it. */
const mostReplacements = 3;
const replacedWithinMs = 5000;

/** A connection to whichever process is the project's host. It keeps working when the host changes. */
export class Client {
  connected: Host | undefined;
  private readonly options: ClientOptions;
  private connection: Promise<Host> | undefined;
  private reconnectTimer: NodeJS.Timeout | undefined;
  private closed = false;
  private replacements = 0;
  private lastHost: { pid?: number } | undefined;

  constructor(options: ClientOptions) {
    this.options = options;
  }

  /** Repeats the call on the next host if the connection is lost first. No method takes effect twice as a result. */
  async call<Method extends keyof HostApi>(
    method: Method,
    params: HostApi[Method]["params"],
  ): Promise<HostApi[Method]["result"]> {
    // The host would close the connection without saying why.
    if (Buffer.byteLength(JSON.stringify(params)) > limits.messageBytes - 1024)
      throw new LanesError(
        "bad_input",
        "The request is over the limit of 16 MiB. Put the large text in a file, and pass the path.",
      );

    for (let hosts = 1; ; hosts++) {
      const host = await this.connect();
      try {
        return await host.call(method, params);
      } catch (error) {
        if (!hasCode(error, "host_unreachable") || hosts === hostsPerCall) throw error;
        await host.closed;
      }
    }
  }

  connect(): Promise<Host> {
    this.connection ??= this.findHost().then(
      (host) => {
        this.connected = host;
        void host.closed.then(() => this.reconnect(host));
        return host;
      },
      (error: unknown) => {
        this.connection = undefined;
        throw error;
      },
    );
    return this.connection;
  }

  /** Tries once to connect. Never rejects, because a failure goes to `onLost`. */
  async stayConnected(): Promise<void> {
    clearTimeout(this.reconnectTimer);
    if (!this.closed) await this.connect().catch((error: unknown) => this.reportLoss(error));
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.reconnectTimer);
    // A connection that failed has nothing to close, and its callers have the error.
    this.connection?.then((host) => host.close()).catch(() => {});
  }

  /** An agent keeps waiting for a frozen host, because an error could make the agent give up its work. */
  private get reportsFrozenHost(): boolean {
    return this.options.role === "command" || this.options.role === "window";
  }

  private reportLoss(error: unknown): void {
    const { onLost, reconnectMs } = this.options;
    if (this.closed) return;
    if (reconnectMs) this.reconnectTimer = setTimeout(() => void this.stayConnected(), reconnectMs);
    onLost?.(error);
  }

  private reconnect({ failure }: Host): void {
    this.connected = undefined;
    this.connection = undefined;
    if (failure) this.reportLoss(failure);
    else if (this.options.onLost) void this.stayConnected();
  }

  private async findHost(): Promise<Host> {
    const { spawnHost, timeoutMs = 0, giveUpMs = 30_000, store } = this.options;
    const deadline = performance.now() + giveUpMs;
    let spawnHostAt = performance.now() + timeoutMs;

    while (!this.closed && performance.now() < deadline) {
      this.checkStoreExists();
      const host = await this.tryToConnect();
      if (host) return host;

      if (spawnHost && !this.closed && performance.now() >= spawnHostAt) {
        await spawnHost();
        spawnHostAt = performance.now() + spawnHostEveryMs;
      } else {
        await sleep(connectEveryMs);
      }
    }

    const frozen = this.reportsFrozenHost && !this.closed && (await findHostProcess(store));
    if (frozen) throw await frozenHost(store, frozen);
    throw new LanesError(
      "host_unreachable",
      `No Pi Lanes host answers. Its log may say why: ${hostLogFile(store)}`,
    );
  }

  /** Throws if the store was removed. A new host would create an empty store and report that the run is unknown. */
  private checkStoreExists(): void {
    const { store, role } = this.options;
    if (role === "command" && this.lastHost && !existsSync(journalFile(store)))
      throw storeRemoved(store, this.lastHost.pid);
  }

  private async tryToConnect(): Promise<Host | undefined> {
    const { store, role, handlers = {}, onConnect, packageFolder } = this.options;
    let host: Host;

    try {
      const address = await readFile(addressFile(store), "utf8");
      if (!isPrivate(dirname(address))) return undefined;

      const socket = connect(address);
      await once(socket, "connect");
      host = new Peer(socket, (method, params) => handlers[method as keyof ClientApi]?.(params as never));
    } catch {
      // There is no host: the address file is missing, or a dead host left it behind.
      return undefined;
    }

    const hostProcess = this.reportsFrozenHost ? await findHostProcess(store) : undefined;
    if (this.reportsFrozenHost) void watchHost(host, store, hostProcess);
    const mayReplace = packageFolder !== undefined && this.replacements < mostReplacements;
    const replacement = mayReplace ? installedBuild(packageFolder) : undefined;

    try {
      await host.call("hello", { protocol: protocolVersion, version, role, replacement });
      await onConnect?.(host);
      this.lastHost = { pid: hostProcess?.pid };
      return host;
    } catch (error) {
      const isReplaced = hasCode(error, "host_outdated") || (replacement && (await endOlderServe(error)));
      if (isReplaced) {
        this.replacements++;
        await Promise.race([host.closed, sleep(replacedWithinMs, undefined, { ref: false })]);
      }

      host.close();
      if (isReplaced || hasCode(error, "host_unreachable")) return undefined;
      throw error;
    }
  }
}
