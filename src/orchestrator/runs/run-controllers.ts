import { EventEmitter } from "node:events";
import { heartbeatMs } from "../../base/awake-time.ts";
import type { Environment } from "../../platform/environment.ts";
import type { EnvironmentSource } from "../children/environment.ts";
import type { Child } from "../domain/state.ts";
import type { Throttles } from "../domain/throttle.ts";
import { repeat } from "../ports/clock.ts";
import type { Run } from "../state/run.ts";
import type { Runs } from "../state/runs.ts";
import type { Services } from "../state/services.ts";
import { RunController } from "./run-controller.ts";

/** Keeps a driver on every run that has work left. Any new entry gives its run one. */
export class RunControllers extends EventEmitter<{ idle: [Run] }> {
  /** Whether this host has driven anything. */
  hasWorked = false;
  private readonly services: Services;
  private readonly throttles: Throttles = new Map();
  private readonly controllers = new Map<Run, RunController>();
  /** The pause and the limits that each run had at its last entry. */
  private readonly holds = new WeakMap<Run, string>();

  constructor(services: Services, runs: Runs) {
    super();
    this.services = services;

    const interrupted = runs.active();
    runs.on("recorded", (run, children) => {
      (this.controllers.get(run) ?? this.start(run, false)).wake(children);
      if (run.parent) this.of(run.parent.run)?.wake([run.parent.child]);

      // These hold or release the children of nested runs too.
      const holds = JSON.stringify([run.state.pauseRequest, run.state.userLimits, run.state.leadLimits]);
      const haveChanged = holds !== this.holds.get(run);
      this.holds.set(run, holds);
      for (const nested of run.nested(haveChanged ? undefined : children).flatMap((each) => each.family()))
        this.of(nested)?.wake();
    });
    runs.on("changed", (run, children) => showInRetries(runs, run, children));
    repeat(services.clock, heartbeatMs, services.closing, () => beat(runs));
    services.closing.addEventListener("abort", () => this.wakeAll());

    for (const run of interrupted) this.start(run, true);
  }

  get isIdle(): boolean {
    return this.controllers.size === 0;
  }

  of(run: Run): RunController | undefined {
    return this.controllers.get(run);
  }

  /**
   * Resolves once this host knows which runs are stale. A run that is held up by its store may never be taken up,
   * so it is not waited for, and whatever is then asked of it says why.
   */
  async recovered(): Promise<void> {
    await Promise.all(
      [...this.controllers].map(([run, controller]) => run.blockingErrors.size > 0 || controller.recovered),
    );
  }

  offerEnvironment(run: Run, env: Environment, source: EnvironmentSource): void {
    if (this.of(run)?.offerEnvironment(env, source))
      for (const each of run.root.family()) this.of(each)?.wake();
  }

  /** Something outside the journal has changed, such as a window connecting. */
  wakeAll(): void {
    for (const controller of this.controllers.values()) controller.wake();
  }

  private start(run: Run, isRecovery: boolean): RunController {
    const controller = new RunController(
      this.services,
      this.throttles,
      run,
      run.parent && this.of(run.parent.run),
    );
    this.controllers.set(run, controller);
    this.hasWorked = true;

    const onIdle = (): void => {
      this.controllers.delete(run);
      this.emit("idle", run);
    };
    // Only a closing host ends a driver early, and the next one starts it again.
    controller.drive(isRecovery, onIdle).catch(() => {});
    return controller;
  }
}

/** A child that is resumed after a retry has reused it changes how that retry looks too. */
function showInRetries(runs: Runs, run: Run, children: Child[]): void {
  const followedUp = children.filter(({ prompt, plan }) => prompt.number > 1 && !plan.reused);
  if (followedUp.length === 0) return;

  for (const retry of runs.journal.idsLinkedTo(run.id).map((id) => runs.get(id))) {
    const copies = followedUp.flatMap(({ plan }) => retry.state.children.get(plan.key) ?? []);
    const reused = copies.filter(({ plan }) => plan.reused?.run === run.id);
    if (reused.length > 0) runs.emit("changed", retry, reused);
  }
}

function beat(runs: Runs): void {
  try {
    runs.now();
  } catch {
    // The store cannot be written, which each run reports when it meets that too.
  }
}
