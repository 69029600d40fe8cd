import {
  type ProcessSpec,
  type Ticket,
  type WarmProcessSetup,
  warmProcessVariable,
} from "../../../api/bridge.ts";
import type { ClientApi, HostApi } from "../../../api/methods.ts";
import { LanesError } from "../../../base/errors.ts";
import { digestOf, newToken } from "../../../base/ids.ts";
import { trustFlag } from "../../../pi-support/models.ts";
import { noGitPrompts } from "../../../platform/environment.ts";
import type { Peer } from "../../../platform/peer.ts";
import { type Runtime, runtimeFile } from "../../../platform/runtime.ts";
import type { PoolKey, WarmProcessRegistry } from "../../ports/executor.ts";
import { warmProcessLogFile } from "../../storage/layout.ts";

type WarmRole = WarmProcessSetup["role"];

/** An idle process is dismissed after this long. Next to a longer wait, one second for a cold start is negligible. */
const idleMs = 120_000;
const answersWithinMs = 30_000;

/** The host's end of a pool or a spare. The process exits by itself when it has neither a host nor an attempt. */
export class WarmProcess {
  readonly setup: WarmProcessSetup;
  /** The names of the attempts that the process runs or is about to run. */
  readonly handles = new Set<string>();
  /** How to start the process. It is handed out only once. */
  spec: ProcessSpec | undefined;
  pid: number | undefined;
  private readonly onGone: () => void;
  private readonly joining = Promise.withResolvers<Peer<ClientApi> | Error>();
  private timer: NodeJS.Timeout;

  constructor(setup: WarmProcessSetup, startsWithinMs: number, onGone: () => void) {
    this.setup = setup;
    this.onGone = onGone;
    this.timer = setTimeout(() => this.dismiss("pi took too long to start."), startsWithinMs).unref();
  }

  join(peer: Peer<ClientApi>, pid: number, handles: string[]): void {
    this.pid = pid;
    for (const handle of handles) this.handles.add(handle);
    this.joining.resolve(peer);
    this.watchIdle();
    void peer.closed.then(() => this.dismiss());
  }

  /** Resolves when the process has connected. Rejects if the process is dismissed first. */
  async joined(): Promise<Peer<ClientApi>> {
    const outcome = await this.joining.promise;
    if (outcome instanceof Error) throw outcome;
    return outcome;
  }

  async open(handle: string, ticket: Ticket): Promise<void> {
    this.handles.add(handle);
    const peer = await this.joined();

    // A frozen process is dismissed, so that it gets no more attempts.
    const timeout = setTimeout(() => this.dismiss(), answersWithinMs);
    await peer
      .call("warm.open", { handle, ticket })
      .catch((error: unknown) => {
        // The user sees this as the reason in "Restored at 10:00: …".
        throw new LanesError("no_backend", "the pi process that should run it did not answer", error);
      })
      .finally(() => clearTimeout(timeout));
  }

  noteAttemptLeft(handle: string): void {
    this.handles.delete(handle);
    this.watchIdle();
  }

  dismissIfIdle(): void {
    if (this.handles.size === 0) this.dismiss();
  }

  dismiss(why = "pi was no longer needed."): void {
    clearTimeout(this.timer);
    this.onGone();
    this.joining.resolve(new LanesError("no_backend", why));
    void this.joining.promise.then((peer) => peer instanceof Error || peer.close());
  }

  private watchIdle(): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.dismissIfIdle(), idleMs).unref();
  }
}

/** The pools and spares that this host has started, or has taken over from an earlier host. */
export class WarmProcesses implements WarmProcessRegistry {
  private readonly store: string;
  private readonly runtime: Runtime;
  private readonly byId = new Map<string, WarmProcess>();

  constructor(store: string, runtime: Runtime) {
    this.store = store;
    this.runtime = runtime;
  }

  noteAttemptLeft(id: string, handle: string): void {
    this.byId.get(id)?.noteAttemptLeft(handle);
  }

  /** Lists the processes of a role, oldest first. */
  list(role: WarmRole, poolKey?: PoolKey): WarmProcess[] {
    const wanted = poolKey && this.digestOf(poolKey);
    return [...this.byId.values()].filter(
      ({ setup }) => setup.role === role && setup.poolKey === (wanted ?? setup.poolKey),
    );
  }

  /** Registers a process that the caller is about to start. */
  expect(role: WarmRole, poolKey: PoolKey, startsWithinMs: number): WarmProcess {
    const setup = { store: this.store, id: newToken().token, role, poolKey: this.digestOf(poolKey) };
    const warmProcess = this.add(setup, startsWithinMs);

    warmProcess.spec = {
      file: poolKey.pi,
      extension: runtimeFile(this.runtime, "warm-entry.ts"),
      args: ["--no-session", "--no-extensions", trustFlag(false)],
      cwd: "/",
      env: { ...poolKey.env, [warmProcessVariable]: JSON.stringify(setup) },
      stderrFile: warmProcessLogFile(this.store),
    };
    return warmProcess;
  }

  takeProcessSpec(id: string): ProcessSpec | null {
    const warmProcess = this.byId.get(id);
    const spec = warmProcess?.spec ?? null;
    if (warmProcess) warmProcess.spec = undefined;
    return spec;
  }

  /** Accepts a connection, and returns whether the process is needed. An unknown one is needed if it has attempts. */
  join(peer: Peer<ClientApi>, { pid, handles, ...setup }: HostApi["warm.join"]["params"]): boolean {
    const warmProcess =
      this.byId.get(setup.id) ?? (handles.length > 0 && this.add({ ...setup, store: this.store }, idleMs));
    if (warmProcess) warmProcess.join(peer, pid, handles);
    return Boolean(warmProcess);
  }

  release(): void {
    for (const warmProcess of this.byId.values()) warmProcess.dismissIfIdle();
  }

  private add(setup: WarmProcessSetup, startsWithinMs: number): WarmProcess {
    const warmProcess: WarmProcess = new WarmProcess(setup, startsWithinMs, () => {
      if (this.byId.get(setup.id) === warmProcess) this.byId.delete(setup.id);
    });
    this.byId.set(setup.id, warmProcess);
    return warmProcess;
  }

  private digestOf({ pi, env }: PoolKey): string {
    // Every attempt gets these variables. A nested run has inherited them, and can still share its parent's pool.
    const parts = [pi, this.runtime.folder, Object.entries({ ...env, ...noGitPrompts }).sort()];
    return digestOf(JSON.stringify(parts));
  }
}
