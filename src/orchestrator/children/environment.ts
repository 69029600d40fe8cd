import { portableEnvironment } from "../../protocol/environment.ts";
import type { Environment } from "../../protocol/params.ts";
import { liveness } from "../../protocol/processes.ts";
import { Doorbell } from "../doorbell.ts";
import type { Run } from "../store/runs.ts";
import { openAttempt } from "../store/state.ts";

/** How long a new host waits for a client to rejoin, and for a bridge whose pi is known to be alive. */
const clientMs = 300;
const bridgeMs = 5000;

/** Whose environment is offered: the run's own, that of a person who resumed it, or one that a child had borrowed. */
export type Lender = "starter" | "person" | "child";

/** The environment of whoever started a run. It lives in memory only, so a new host must be given it again. */
export class RunEnvironment {
  /** Rises whenever there is a new one, which may hold a key that the last one lacked. */
  generation = 0;
  private readonly run: Run;
  private readonly supplied = new Doorbell();
  private held: { env: Environment; lender: Lender } | undefined;
  private waiting: Promise<void> | undefined;

  constructor(run: Run) {
    this.run = run;
  }

  get isBorrowed(): boolean {
    return this.held?.lender !== "starter";
  }

  /** The starter's stands for good, and a child's is only better than none. Returns whether it was taken. */
  offer(env: Environment, lender: Lender): boolean {
    if (this.held && (!this.isBorrowed || lender === "child")) return false;

    this.held = { env: portableEnvironment(env), lender };
    if (lender !== "child") this.generation++;
    this.supplied.ring();
    return true;
  }

  /** Starts the wait for an offer, which can then pass while a launcher starts. */
  expect(): void {
    this.waiting ??= this.waitForOffer();
  }

  async get(): Promise<Environment> {
    this.expect();
    await this.waiting;
    if (this.held) return this.held.env;

    this.run.note(
      "The environment that this run started with went with its host, so it goes on with the new host's.",
    );
    return { ...portableEnvironment(process.env), PI_CODING_AGENT_DIR: this.run.state.spec.agentDirectory };
  }

  private async waitForOffer(): Promise<void> {
    const deadline = performance.now() + bridgeMs;
    while (!this.held) {
      await this.supplied.wait(clientMs);
      if (performance.now() > deadline || !(await hasLiveProcess(this.run))) return;
    }
  }
}

/** Anywhere in the run's family. */
export async function hasLiveProcess(run: Run): Promise<boolean> {
  const processes = run.root
    .family()
    .flatMap(({ state }) => [...state.children.values()])
    .flatMap((child) => openAttempt(child)?.redeemed?.process ?? []);
  return (await Promise.all(processes.map(liveness))).includes("alive");
}
