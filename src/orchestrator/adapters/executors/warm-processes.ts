import { createHash, randomBytes } from "node:crypto";
import { type LaunchOrder, type StandbySetup, standbyVariable, type Ticket } from "../../../api/bridge.ts";
import type { ClientApi, HostApi } from "../../../api/methods.ts";
import { LanesError } from "../../../base/errors.ts";
import { trustFlag } from "../../../pi-support/models.ts";
import { noGitPrompts } from "../../../platform/environment.ts";
import type { Peer } from "../../../platform/peer.ts";
import { type Runtime, runtimeFile } from "../../../platform/runtime.ts";
import type { Habitat, WarmProcessRegistry } from "../../ports/executor.ts";
import { standbyLogFile } from "../../storage/layout.ts";

type Role = StandbySetup["role"];

/** Against a child that works for longer, the second that a cold pi costs does not matter. */
const idleMs = 120_000;
const answersWithinMs = 30_000;

/** The host's end of a pool or a spare. Either exits by itself once it has neither a host nor an attempt. */
export class Standby {
  readonly setup: StandbySetup;
  /** The attempts that it hosts, or has been promised. */
  readonly seats = new Set<string>();
  /** How to start it. It is handed out once. */
  order: LaunchOrder | undefined;
  pid: number | undefined;
  private readonly onGone: () => void;
  private readonly joining = Promise.withResolvers<Peer<ClientApi> | Error>();
  private timer: NodeJS.Timeout;

  constructor(setup: StandbySetup, startsWithinMs: number, onGone: () => void) {
    this.setup = setup;
    this.onGone = onGone;
    this.timer = setTimeout(() => this.dismiss("pi took too long to start."), startsWithinMs).unref();
  }

  join(peer: Peer<ClientApi>, pid: number, seats: string[]): void {
    this.pid = pid;
    for (const seat of seats) this.seats.add(seat);
    this.joining.resolve(peer);
    this.watchIdle();
    void peer.closed.then(() => this.dismiss());
  }

  /** Rejects if it never will. */
  async joined(): Promise<Peer<ClientApi>> {
    const outcome = await this.joining.promise;
    if (outcome instanceof Error) throw outcome;
    return outcome;
  }

  async open(seat: string, ticket: Ticket): Promise<void> {
    this.seats.add(seat);
    const peer = await this.joined();

    // One that is frozen is given nothing more.
    const patience = setTimeout(() => this.dismiss(), answersWithinMs);
    await peer
      .call("standby.open", { seat, ticket })
      .catch(() => {
        throw new LanesError("no_backend", `its ${this.setup.role} did not answer`);
      })
      .finally(() => clearTimeout(patience));
  }

  vacate(seat: string): void {
    this.seats.delete(seat);
    this.watchIdle();
  }

  dismissIfIdle(): void {
    if (this.seats.size === 0) this.dismiss();
  }

  dismiss(why = "pi was no longer wanted."): void {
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

/** The pools and spares that this host has started, or that have come over from an earlier one. */
export class Standbys implements WarmProcessRegistry {
  private readonly store: string;
  private readonly runtime: Runtime;
  private readonly byId = new Map<string, Standby>();

  constructor(store: string, runtime: Runtime) {
    this.store = store;
    this.runtime = runtime;
  }

  vacate(id: string, seat: string): void {
    this.byId.get(id)?.vacate(seat);
  }

  /** Oldest first. */
  list(role: Role, habitat?: Habitat): Standby[] {
    const wanted = habitat && this.digestOf(habitat);
    return [...this.byId.values()].filter(
      ({ setup }) => setup.role === role && setup.habitat === (wanted ?? setup.habitat),
    );
  }

  /** Makes room for one that the caller is about to start. */
  expect(role: Role, habitat: Habitat, startsWithinMs: number): Standby {
    const setup = {
      store: this.store,
      id: randomBytes(16).toString("hex"),
      role,
      habitat: this.digestOf(habitat),
    };
    const standby = this.add(setup, startsWithinMs);

    standby.order = {
      file: habitat.pi,
      extension: runtimeFile(this.runtime, "warm-entry.ts"),
      args: ["--no-session", "--no-extensions", trustFlag(false)],
      cwd: "/",
      env: { ...habitat.env, [standbyVariable]: JSON.stringify(setup) },
      stderrFile: standbyLogFile(this.store),
    };
    return standby;
  }

  takeOrder(id: string): LaunchOrder | null {
    const standby = this.byId.get(id);
    const order = standby?.order ?? null;
    if (standby) standby.order = undefined;
    return order;
  }

  /** Returns whether it is wanted. One that we do not know is, if it has attempts. */
  join(peer: Peer<ClientApi>, { pid, seats, ...setup }: HostApi["standby.join"]["params"]): boolean {
    const standby =
      this.byId.get(setup.id) ?? (seats.length > 0 && this.add({ ...setup, store: this.store }, idleMs));
    if (standby) standby.join(peer, pid, seats);
    return Boolean(standby);
  }

  rest(): void {
    for (const standby of this.byId.values()) standby.dismissIfIdle();
  }

  private add(setup: StandbySetup, startsWithinMs: number): Standby {
    const standby: Standby = new Standby(setup, startsWithinMs, () => {
      if (this.byId.get(setup.id) === standby) this.byId.delete(setup.id);
    });
    this.byId.set(setup.id, standby);
    return standby;
  }

  private digestOf({ pi, env }: Habitat): string {
    // Every attempt gets these variables. A nested run has inherited them, and can still share its parent's pool.
    const parts = [pi, this.runtime.folder, Object.entries({ ...env, ...noGitPrompts }).sort()];
    return createHash("sha256").update(JSON.stringify(parts)).digest("hex");
  }
}
