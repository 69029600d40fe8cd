import { hasCode } from "../../base/errors.ts";
import { type Mask, maskFor } from "../../base/secrets.ts";
import { variablesForRun } from "../../config/provider-keys.ts";
import { type Environment, portableEnvironment } from "../../platform/environment.ts";
import { modelOf } from "../domain/child-abilities.ts";
import { currentAttempt } from "../domain/state.ts";
import type { Executor } from "../ports/executor.ts";
import { WakeSignal } from "../ports/wake-signal.ts";
import type { Run } from "../state/run.ts";
import type { Services } from "../state/services.ts";

/** How long a new host waits for a client to rejoin, and for a bridge whose pi is known to be alive. */
const clientMs = 300;
const bridgeMs = 5000;

/**
 * Where an offered environment comes from: the client that started the run, a user who resumed it, a user who did
 * something else with it, or a child that had borrowed one. Only a resume can add variable names to the run.
 */
export type EnvironmentSource = "starter" | "resume" | "user" | "child";

/** The environment of the client that started a run. It is never stored, so a new host must receive it again. */
export class RunEnvironment {
  /** Increases with each new environment, which may hold an API key that the previous one lacked. */
  generation = 0;
  mask: Mask = maskFor(process.env);
  private readonly run: Run;
  private readonly services: Services;
  private readonly supplied: WakeSignal;
  private held: { env: Environment; source: EnvironmentSource } | undefined;
  private waiting: Promise<void> | undefined;

  constructor(services: Services, run: Run) {
    this.services = services;
    this.supplied = new WakeSignal(services.clock);
    this.run = run;
  }

  get isBorrowed(): boolean {
    return this.held?.source !== "starter";
  }

  /** Returns whether the offer was accepted. The starter's environment is final, and a child's is a last resort. */
  offer(env: Environment, source: EnvironmentSource): boolean {
    if (this.held && (!this.isBorrowed || source === "child")) return false;

    const portable = portableEnvironment(env);
    try {
      if (source === "resume")
        this.run.root.record({ type: "run.environmentNamed", names: Object.keys(portable) });
    } catch (error) {
      // The resume itself is recorded by now. If it were reported as failed, the user would send its message again.
      if (!hasCode(error, "store_unwritable")) throw error;
    }

    this.held = { env: this.ownPartOf(portable), source };
    this.mask = maskFor({ ...process.env, ...this.held.env });
    this.run.root.gitEnvironment = this.held.env;
    if (source !== "child") this.generation++;
    this.supplied.notify();
    return true;
  }

  /** Starts to wait for an offer early, so that the wait overlaps with the start of a launcher. */
  expect(): void {
    this.waiting ??= this.waitForOffer();
  }

  async get(): Promise<Environment> {
    this.expect();
    await this.waiting;
    if (this.held) return this.held.env;

    this.run.note(
      "Pi Lanes restarted and lost this run's environment variables. The run now gets the new host's values for the same names.",
    );
    return {
      ...this.ownPartOf(portableEnvironment(process.env)),
      PI_CODING_AGENT_DIR: this.run.state.spec.agentDirectory,
    };
  }

  private ownPartOf(env: Environment): Environment {
    const { root } = this.run;
    const { environmentNames: names, spec } = root.state;
    const children = names ? [] : root.familyChildren();
    const models = [spec.parentContext?.model, ...children.map(({ child }) => modelOf(child).pattern)];
    return variablesForRun(env, { names, models, agentDirectory: spec.agentDirectory });
  }

  private async waitForOffer(): Promise<void> {
    const { clock, executor } = this.services;
    const deadline = clock.elapsed() + bridgeMs;
    while (!this.held) {
      await this.supplied.wait(clientMs);
      if (clock.elapsed() > deadline || !(await hasLiveProcess(executor, this.run))) return;
    }
  }
}

/** Returns whether any child in the run's family has a live process. */
export async function hasLiveProcess(executor: Executor, run: Run): Promise<boolean> {
  const processes = run.root
    .familyChildren()
    .flatMap(({ child }) => currentAttempt(child)?.redeemed?.process ?? []);
  return (await Promise.all(processes.map((process) => executor.liveness(process)))).includes("alive");
}
