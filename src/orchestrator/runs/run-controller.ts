import { stat } from "node:fs/promises";
import PQueue from "p-queue";
import { ifMissing, messageOf } from "../../base/errors.ts";
import { limits } from "../../base/limits.ts";
import { branchChange } from "../children/branch.ts";
import { hasLiveProcess, RunEnvironment } from "../children/environment.ts";
import { Supervisor } from "../children/supervisor.ts";
import { type Child, isCleanedUp } from "../domain/state.ts";
import type { Throttles } from "../domain/throttle.ts";
import { supersedeHandoffs } from "../handoffs/decisions.ts";
import { rewindHandoffs } from "../handoffs/rewind.ts";
import { saveCheckoutState } from "../planning/checkout-state.ts";
import { ChildPlanner } from "../planning/child-planner.ts";
import { sleep } from "../ports/clock.ts";
import { WakeSignal } from "../ports/wake-signal.ts";
import { hostCommandOwner } from "../scripts/requests.ts";
import { ScriptRunner } from "../scripts/script-runner.ts";
import {
  exportManifest,
  exportReceipt,
  exportReopening,
  exportResult,
  exportStatus,
  markActive,
  unmarkActive,
} from "../state/exports.ts";
import type { Run } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import type { Entry } from "../storage/schemas/entries.ts";
import { runStep } from "./run-step.ts";
import { exportLogAndExit, exportTaskFile } from "./spawn-sub-files.ts";

const exportEveryMs = 500;

/** Takes one run from its state in the journal to the point where nothing is left to do. */
export class RunController {
  readonly planner: ChildPlanner;
  private readonly services: Services;
  private readonly throttles: Throttles;
  private readonly run: Run;
  readonly environment: RunEnvironment;
  private readonly runner: ScriptRunner;
  /** The concurrency queues of this run and of each enclosing run. */
  private readonly slots: PQueue[];
  /** When the last entry in the run's family was recorded, before this host recorded any. */
  private readonly foundAt: number;
  private readonly supervisors = new Map<Child, Supervisor>();
  private readonly wakeSignal: WakeSignal;
  private readonly recovery = Promise.withResolvers<void>();
  private statusExport: Promise<unknown> | undefined;

  /** A nested run shares the environment and the slots of its `parent`. */
  constructor(services: Services, throttles: Throttles, run: Run, parent?: RunController) {
    this.services = services;
    this.throttles = throttles;
    this.run = run;
    this.wakeSignal = new WakeSignal(services.clock);
    this.foundAt = Math.max(...run.root.family().map(({ state }) => state.updatedAt));
    this.environment = parent?.environment ?? new RunEnvironment(services, run);
    this.planner = new ChildPlanner(services, run, this.environment);
    this.runner = new ScriptRunner(services, run, {
      plan: (call) => this.planner.plan(call),
      environment: () => this.environment.get(),
    });
    this.slots = [new PQueue({ concurrency: run.state.spec.concurrency }), ...(parent?.slots ?? [])];

    // Children that may have a request under way take their slots first, and then the others that have started.
    const rank = ({ phase, attempts }: Child): number =>
      phase.state === "running" ? 2 : Math.sign(attempts.length);
    this.wake([...run.state.children.values()].toSorted((a, b) => rank(b) - rank(a)));
  }

  supervisorOf(child: Child): Supervisor | undefined {
    return this.supervisors.get(child);
  }

  /** Resolves once this host has recovered the run, and so knows whether it is stale. */
  get recovered(): Promise<void> {
    return this.recovery.promise;
  }

  /** Wakes the supervisors of the children that an entry changed. Without an argument, wakes all of them. */
  wake(children: Iterable<Child> = this.supervisors.keys()): void {
    for (const child of children) {
      if (!isCleanedUp(child) && !this.supervisors.has(child)) this.supervise(child);
      this.supervisors.get(child)?.wake();
    }
    this.runner.wake();
    this.wakeSignal.notify();
    this.scheduleStatusExport();
  }

  /** Drives the run. Calls `onIdle` in the same tick as the run is marked idle. Rejects only when the host closes. */
  async drive(isRecovery: boolean, onIdle: () => void): Promise<void> {
    const { services, run } = this;
    const step = <Value>(work: () => Promise<Value>): Promise<Value> => runStep(services, run, work);

    await step(() => Promise.all([markActive(run), exportTaskFile(run)]));
    if (isRecovery) await step(() => this.recover());
    this.recovery.resolve();

    // The user may resume the run or a child at any moment, also while the last files are being written.
    const { state } = run;
    for (let isIdle = false; !isIdle; ) {
      if (state.replays > 0 && !state.ending) await step(() => exportReopening(services.project.store, run));
      await step(() => this.runner.play());

      await this.until(
        () => !state.ending || [...this.supervisors.values()].every(({ isLingering }) => isLingering),
      );
      if (state.ending && !state.ended) await step(() => this.end());
      await this.until(() => !state.ended || this.supervisors.size === 0);
      isIdle = state.ended !== undefined && (await step(() => this.markIdle(onIdle)));
    }
  }

  private supervise(child: Child): void {
    const { services, run, environment, throttles } = this;
    const supervisor = new Supervisor({ services, run, child, environment, throttles }, this.slots, () =>
      this.wakeSignal.notify(),
    );
    this.supervisors.set(child, supervisor);

    this.recovery.promise
      .then(() => supervisor.supervise((step) => runStep(services, run, step)))
      .then(
        () => {
          this.supervisors.delete(child);
          this.wake([child]);
        },
        // Only a closing host ends a supervisor early, and the next one starts it again.
        () => {},
      );
  }

  private async recover(): Promise<void> {
    const { services, run } = this;
    const unsettled = run.root.familyChildren().filter(({ child }) => child.phase.state !== "settled");
    const files = unsettled.map(({ run, child }) => run.layout.session(child.plan));
    const sessions = await Promise.all(files.map((file) => stat(file).catch(ifMissing)));
    const lastActivityAt = Math.max(this.foundAt, ...sessions.map((session) => session?.mtimeMs ?? 0));

    const isInterrupted = !(await hasLiveProcess(services.executor, run));
    const idleMs = isInterrupted ? Math.max(0, services.clock.now() - lastActivityAt) : 0;
    const change = isInterrupted && run.state.pauseRequest?.cause !== "user" && (await branchChange(run));
    const message =
      change && `${change.text} Switch back and resume the run, or resume it to continue there.`;

    const paused: Entry[] = message ? [{ type: "run.paused", pause: { cause: "branch", message } }] : [];
    run.record({ type: "run.recovered", isStale: idleMs > limits.staleAfterMs, idleMs }, ...paused);
  }

  private async until(condition: () => boolean): Promise<void> {
    while (!condition()) {
      this.services.closing.throwIfAborted();
      await this.wakeSignal.wait();
    }
  }

  private async end(): Promise<void> {
    const { run } = this;
    const { ending } = run.state;
    // This step runs again after an error, and the run may have been resumed by then.
    if (!ending) return;

    if (run.state.spec.isPackaged)
      await this.services.executor.endProcesses({ owners: [hostCommandOwner(run)] }, this.services.closing);
    if ("result" in ending) await rewindHandoffs(this.services, run);
    supersedeHandoffs(run);

    await Promise.all([exportManifest(run), exportResult(run), saveCheckoutState(run)]);
    await exportLogAndExit(this.services.agent, run);

    const receiptPath = await exportReceipt(run).then(
      () => run.layout.receipt,
      (error: unknown) => void run.note(`The receipt could not be written: ${messageOf(error)}`),
    );
    // A resume may have opened the run again meanwhile.
    if (run.state.ending === ending) run.record({ type: "run.ended", receiptPath });
  }

  private async markIdle(onIdle: () => void): Promise<boolean> {
    const { run } = this;
    const { length } = run.state;

    await Promise.all([exportStatus(run), exportManifest(run), unmarkActive(run)]);
    if (run.state.length !== length || this.supervisors.size > 0) {
      await markActive(run);
      return false;
    }

    run.markIdle();
    onIdle();
    return true;
  }

  private scheduleStatusExport(): void {
    const { clock, closing, log } = this.services;

    this.statusExport ??= sleep(clock, exportEveryMs, closing)
      .then(() => {
        this.statusExport = undefined;
        return Promise.all([exportStatus(this.run), exportManifest(this.run)]);
      })
      .catch((error: unknown) => {
        if (!closing.aborted) log(`Could not write ${this.run.layout.status}: ${messageOf(error)}`);
      });
  }
}
