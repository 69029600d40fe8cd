import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import type { LaunchOrder } from "../../../api/bridge.ts";
import { messageOf } from "../../../base/errors.ts";
import type { Arrival, Habitat } from "../../ports/executor.ts";
import type { Seat } from "../../ports/terminal.ts";
import type { Backend } from "./backend.ts";
import type { Standby, Standbys } from "./warm-processes.ts";

const startsWithinMs = 60_000;

/** Each attempt is a session in a pool: a detached pi, one for each environment. */
export class HeadlessBackend implements Backend {
  readonly loss = "its pool was lost";
  private readonly standbys: Standbys;

  readonly sharing = {
    // Of a pool that has yet to rejoin, nothing is known.
    hasLeft: (seat: Seat): boolean => this.poolOf(seat)?.seats.has(seat.name) === false,
    askToLeave: (seat: Seat): void => {
      // It is asked again for as long as it stays.
      this.poolOf(seat)
        ?.joined()
        .then((peer) => peer.call("standby.evict", { seat: seat.name }))
        .catch(() => {});
    },
  };

  constructor(standbys: Standbys) {
    this.standbys = standbys;
  }

  obstacle(): undefined {
    return undefined;
  }

  async start({ name }: Seat, { ticket, habitat }: Arrival): Promise<void> {
    await this.poolFor(await habitat()).open(name, ticket);
  }

  standBy(habitat: Habitat): void {
    this.poolFor(habitat);
  }

  async holds({ name }: Seat): Promise<boolean> {
    return this.standbys.list("pool").some(({ seats }) => seats.has(name));
  }

  async outlived(seat: Seat): Promise<boolean> {
    return this.poolOf(seat) !== undefined;
  }

  /** This also dismisses the idle spares of the other backends. */
  async rest(): Promise<void> {
    this.standbys.rest();
  }

  private poolOf({ process }: Seat): Standby | undefined {
    return process && this.standbys.list("pool").find(({ pid }) => pid === process.pid);
  }

  private poolFor(habitat: Habitat): Standby {
    const [running] = this.standbys.list("pool", habitat);
    if (running) return running;

    const pool = this.standbys.expect("pool", habitat, startsWithinMs);
    const order = this.standbys.takeOrder(pool.setup.id) as LaunchOrder;
    startDetached(order).then(
      () => pool.dismiss(`pi exited as it started. See ${order.stderrFile}`),
      (error: unknown) => pool.dismiss(`pi could not start: ${messageOf(error)}`),
    );
    return pool;
  }
}

/** Resolves when it exits. */
async function startDetached({ file, extension, args, cwd, env, stderrFile }: LaunchOrder): Promise<void> {
  const stderr = openSync(stderrFile, "w", 0o600);
  const pi = spawn(file, ["--extension", extension, ...args], {
    cwd,
    env,
    detached: true,
    stdio: ["ignore", "ignore", stderr],
  });
  closeSync(stderr);
  pi.unref();
  await once(pi, "exit");
}
