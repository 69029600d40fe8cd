import { portableEnvironment } from "../../protocol/environment.ts";
import type { Environment } from "../../protocol/params.ts";
import { liveness } from "../../protocol/processes.ts";
import { Doorbell } from "../doorbell.ts";
import type { Run } from "../store/runs.ts";
import { openAttempt } from "../store/state.ts";

/** How long a new host waits for a client to rejoin, and for a bridge whose pi is known to be alive. */
const clientMs = 300;
const bridgeMs = 5000;

/** The environment of whoever started a run. It lives in memory only, so a new host must be given it again. */
export class RunEnvironment {
  private readonly run: Run;
  private readonly supplied = new Doorbell();
  private own: Environment | undefined;
  private waiting: Promise<void> | undefined;
  private wasBorrowed = false;

  constructor(run: Run) {
    this.run = run;
  }

  get isBorrowed(): boolean {
    return this.wasBorrowed && !this.own;
  }

  /** The first offer stands. Returns whether this was it. */
  offer(env: Environment): boolean {
    if (this.own) return false;
    this.own = portableEnvironment(env);
    this.supplied.ring();
    return true;
  }

  async get(): Promise<Environment> {
    this.waiting ??= this.waitForOffer();
    await this.waiting;
    if (this.own) return this.own;

    this.run.note(
      "The environment that this run started with went with its host, so it goes on with the new host's.",
    );
    this.wasBorrowed = true;
    return { ...portableEnvironment(process.env), PI_CODING_AGENT_DIR: this.run.state.spec.agentDirectory };
  }

  private async waitForOffer(): Promise<void> {
    const deadline = performance.now() + bridgeMs;
    while (!this.own) {
      await this.supplied.wait(clientMs);
      if (performance.now() > deadline || !(await hasLiveProcess(this.run))) return;
    }
  }
}

export async function hasLiveProcess(run: Run): Promise<boolean> {
  const processes = [...run.state.children.values()].flatMap(
    (child) => openAttempt(child)?.redeemed?.process ?? [],
  );
  return (await Promise.all(processes.map(liveness))).includes("alive");
}
