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

/** Keeps a controller for every run that has work left. A new entry starts a controller if its run has none. */
export class RunControllers extends EventEmitter<{ idle: [Run] }> {
  /** Whether this host has started any controller. */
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

      // A pause or a limit also applies to the children of nested runs.
      const holds = JSON.stringify([run.state.pauseRequest, run.state.userLimits, run.state.leadLimits]);
      const haveChanged = holds !== this.holds.get(run);
      this.holds.set(run, holds);
      for (const nested of run.nested(haveChanged ? undefined : children).flatMap((each) => each.family()))
        this.of(nested)?.wake();
    });
    runs.on("changed", (run, children) => showInRetries(runs, run, children));
    repeat(services.clock, heartbeatMs, services.closing, () => checkForSleep(runs));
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
   * Resolves once this host knows which runs are stale. Does not wait for a run with a blocking error, which may never
   * be recovered. A later request for that run reports the error.
   */
  async recovered(): Promise<void> {
    await Promise.all(
      [...this.controllers].map(([run, controller]) => run.blockingErrors.size > 0 || controller.recovered),
    );
  }

  offerEnvironment(run: Run, env: Environment, source: EnvironmentSource): void {
    if (this.of(run)?.environment.offer(env, source))
      for (const each of run.root.family()) this.of(each)?.wake();
  }

  /** Wakes every run after a change outside the journal, such as a window that has connected. */
  wakeAll(): void {
    for (const controller of this.controllers.values()) controller.wake();
  }

  private start(run: Run, isRecovery: boolean): RunController {
    const parent = run.parent && this.of(run.parent.run);
    const controller = new RunController(this.services, this.throttles, run, parent);
    this.controllers.set(run, controller);
    this.hasWorked = true;

    const onIdle = (): void => {
      this.controllers.delete(run);
      this.emit("idle", run);
    };
    // Only a closing host ends a controller early, and the next host starts it again.
    controller.drive(isRecovery, onIdle).catch(() => {});
    return controller;
  }
}

/** Tells clients that a retry has changed when a child that it reused is resumed. */
function showInRetries(runs: Runs, run: Run, children: Child[]): void {
  const followedUp = children.filter(({ prompt, plan }) => prompt.number > 1 && !plan.reused);
  if (followedUp.length === 0) return;

  for (const retry of runs.journal.idsLinkedTo(run.id).map((id) => runs.get(id))) {
    const copies = followedUp.flatMap(({ plan }) => retry.state.children.get(plan.key) ?? []);
    const reused = copies.filter(({ plan }) => plan.reused?.run === run.id);
    if (reused.length > 0) runs.emit("changed", retry, reused);
  }
}

function checkForSleep(runs: Runs): void {
  try {
    runs.now();
  } catch {
    // The store cannot be written. Each run reports that when its own next write fails.
  }
}
