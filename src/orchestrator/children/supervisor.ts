import { mkdir } from "node:fs/promises";
import type PQueue from "p-queue";
import { isStoreFailure, messageOf } from "../../base/errors.ts";
import { type ChildAction, decide, needsSlot } from "../domain/child-decision.ts";
import type { ExitObservation, Observation, WorkObservation } from "../domain/child-observation.ts";
import { type Attempt, currentAttempt, isCleanedUp, needsOnlyGate } from "../domain/state.ts";
import type { PaneWatch } from "../ports/terminal.ts";
import { WakeSignal } from "../ports/wake-signal.ts";
import { outsideReviews } from "../state/handoff-marks.ts";
import { usageOf } from "../state/spending.ts";
import type { ChildOutcome, Entry } from "../storage/schemas/entries.ts";
import { askForAttention } from "./attention.ts";
import { noteBranch } from "./branch.ts";
import { AgentConnection, readReport } from "./connection.ts";
import type { ChildContext } from "./context.ts";
import { watchDeadline } from "./deadline.ts";
import { endGate, passGate } from "./gate.ts";
import { inheritSession } from "./inheritance.ts";
import { stopNested } from "./intervention.ts";
import { endAttempts, startAttempt, warmUp } from "./launch.ts";
import { observeWork, withHold } from "./observation.ts";
import { saveOutput } from "./output.ts";
import { Slot } from "./slot.ts";
import { resolveUnattendedWaits } from "./unattended.ts";
import { WorktreeLease } from "./worktree-lease.ts";

/** How long a pi that has answered gets to exit by itself. */
const graceMs = 5000;

/**
 * Takes one child from its state in the journal to its cleanup, in a loop that observes, decides and acts. The
 * supervisor keeps nothing in memory that must survive a crash.
 */
export class Supervisor {
  readonly connection: AgentConnection;
  readonly slot: Slot;
  /** The child has settled, and its terminal stays open for the user. The run does not wait for it. */
  isLingering = false;

  private readonly context: ChildContext;
  private readonly onLingering: () => void;
  private readonly wakeSignal: WakeSignal;
  private readonly panes: PaneWatch;
  private readonly lease: WorktreeLease | undefined;
  /** Absent until this host has recovered the run, because only then is it known how much of the past time counts. */
  private updateDeadline: (() => void) | undefined;
  private preparation: AbortController | undefined;
  /** The number of the latest attempt whose processes are known to have ended. */
  private lastEndedAttempt = 0;
  private exitDueAt: number | undefined;

  constructor(context: ChildContext, queues: PQueue[], onLingering: () => void) {
    const { services, run, child } = context;
    const handoff = run.handoffOf(child);
    this.wakeSignal = new WakeSignal(services.clock);
    this.context = context;
    this.onLingering = onLingering;
    this.connection = new AgentConnection(context, () => this.wake());
    this.slot = new Slot(queues, () => this.wake());
    this.panes = services.callerTerminal.watchPanes({
      child,
      sessionFile: run.layout.session(child.plan),
      record: (entry) => run.record(entry),
      wake: () => this.wake(),
    });
    this.lease = handoff && new WorktreeLease(context, handoff);

    if (child.phase.state !== "settled") this.takeSlot();
  }

  wake(): void {
    if (this.context.child.stop) this.preparation?.abort();
    this.updateDeadline?.();
    this.wakeSignal.notify();
  }

  /** Resolves when the child has been cleaned up. `runStep` deals with the errors of each step. */
  async supervise(runStep: (step: () => Promise<void>) => Promise<void>): Promise<void> {
    this.updateDeadline = watchDeadline(this.context);

    while (!isCleanedUp(this.context.child)) await runStep(() => this.step());
    this.panes.close();
  }

  /** Observing takes time. If an entry about the child is recorded meanwhile, the next step observes again. */
  private async step(): Promise<void> {
    const { run, child } = this.context;
    const [{ version }, { pauseRequest }] = [child, run.root.state];
    const isCurrent = (): boolean =>
      child.version === version && run.root.state.pauseRequest === pauseRequest;

    await this.panes.look();
    const observation = isCurrent() && (await this.observe(isCurrent));
    if (!observation || !isCurrent()) return;

    if (observation.stage === "working" && needsSlot(observation)) this.takeSlot();
    else if (observation.stage !== "gate") this.slot.release();
    await this.carryOut(decide(observation));
  }

  private async observe(isCurrent: () => boolean): Promise<Observation | undefined> {
    const { run, child } = this.context;
    if (child.phase.state === "settled") {
      const attempt = currentAttempt(child);
      if (attempt) return this.observeExit(attempt);
      return {
        stage: "settled",
        isRunEnding: run.state.ending !== undefined,
        isPaneClosing: this.panes.isAboutToClose,
      };
    }

    this.isLingering = false;
    this.exitDueAt = undefined;
    this.lease?.enter();
    const { gated: answer } = child.prompt;
    return answer
      ? { stage: "gate", answer, isStopping: child.stop !== undefined }
      : this.observeWork(isCurrent);
  }

  private async observeWork(isCurrent: () => boolean): Promise<WorkObservation | undefined> {
    const { run, child } = this.context;
    const found = await observeWork(this.context, this.connection, {
      areAttemptsEnded: this.lastEndedAttempt >= child.attempts.length,
      hasSlot: this.slot.isHeld,
      paneHold: this.panes.hold,
    });
    if (found.presence.type === "joined") await noteBranch(this.context);
    resolveUnattendedWaits(this.context);
    // `withHold` puts the child in its provider's queue, which must not happen for an outdated observation.
    if (!isCurrent()) return undefined;

    const observation = withHold(this.context, this.connection, found);
    const error = observation.hold?.cause === "provider" && this.connection.provider.enforceWaitLimit();
    if (error) run.record({ type: "child.stopping", key: child.plan.key, reason: error, isFailure: true });
    return observation;
  }

  private async observeExit(attempt: Attempt): Promise<ExitObservation> {
    const { services, child } = this.context;
    const hasExited = await services.executor.hasExited(child, attempt);
    const isWanted = child.plan.interactive || (await readReport(this.context))?.occupied === true;
    const { bridge, silentSince } = this.connection.state;
    const now = services.clock.elapsed();
    this.exitDueAt ??= now + graceMs;

    return {
      stage: "exiting",
      hasExited,
      isStopping: child.stop !== undefined,
      isWanted,
      isLeaving: !bridge && now - silentSince <= graceMs,
      isOverdue: now >= this.exitDueAt,
      // The user may also have worked with it under an earlier host.
      mayHaveWorked: this.isLingering || isWanted || attempt.startedAt < services.startedAt,
    };
  }

  private takeSlot(): boolean {
    return this.slot.take({ hasBegun: this.context.child.attempts.length > 0 });
  }

  private async runGate({ answer, needsWorktree }: ChildAction & { action: "runGate" }): Promise<void> {
    const { child } = this.context;
    const { gate } = child.plan;
    this.connection.provider.leave();

    if (needsWorktree && !(await this.prepare())) return;
    const outcome = child.prompt.gated && (gate ? await passGate(this.context, gate, answer) : answer);
    if (outcome && child.prompt.gated) await this.settle(outcome);
  }

  private async carryOut(action: ChildAction): Promise<void> {
    const { run, child, environment } = this.context;
    const { key } = child.plan;

    switch (action.action) {
      case "launch":
        return this.takeSlot() ? this.launch() : this.wakeSignal.wait();
      case "settle":
        return this.conclude(environment.mask(action.outcome));
      case "endAttempt": {
        const paused: Entry[] = action.pause ? [{ type: "child.paused", key, pause: action.pause }] : [];
        return run.record({ type: "attempt.ended", key, crash: environment.mask(action.crash) }, ...paused);
      }
      case "endProcesses":
        return this.endAttempts();
      case "stop":
        return run.record({ type: "child.stopping", key, reason: action.reason });
      case "permit":
        this.connection.assign();
        return this.connection.permit();
      case "pause":
        return run.record({ type: "child.paused", key, pause: action.pause });
      case "continue":
        return run.record({ type: "child.continued", key, isQueued: action.isQueued });
      case "askForAttention":
        return askForAttention(this.context, action.quietMs);
      case "wait":
        if (this.connection.assign()) await warmUp(this.context);
        return this.wakeSignal.wait(action.ms);
      case "runGate":
        return this.runGate(action);
      case "linger":
        this.isLingering = true;
        this.exitDueAt = undefined;
        this.onLingering();
        return this.wakeSignal.wait(action.ms);
      case "idle":
        return this.wakeSignal.wait(action.ms);
      case "closeAttempt":
        return this.closeAttempt(action);
      case "cleanUp":
        return this.cleanUp();
    }
  }

  private async launch(): Promise<void> {
    const { run, child, environment } = this.context;

    await mkdir(run.layout.childFolder(child.plan), { recursive: true, mode: 0o700 });
    environment.expect();
    if (!(await this.prepare()) || child.stop) return;

    const { key, takesOver } = child.plan;
    if (takesOver?.answer && needsOnlyGate(child))
      run.record({ type: "child.gated", key, answer: takesOver.answer });
    else await startAttempt(this.context);
  }

  /** Prepares the child's worktree and conversation. If that fails, the child fails. It never runs without them. */
  private async prepare(): Promise<boolean> {
    const { closing } = this.context.services;
    const preparation = new AbortController();
    this.preparation = preparation;

    try {
      await this.lease?.prepare(AbortSignal.any([preparation.signal, closing]));
      await inheritSession(this.context);
      return true;
    } catch (error) {
      if (preparation.signal.aborted) return false;
      if (closing.aborted || isStoreFailure(error)) throw error;

      await this.settle({ state: "failed", error: this.context.environment.mask(messageOf(error)) });
      return false;
    }
  }

  /** Saves an answer and sends it to the child's gate. Settles the child if there is no answer or no gate. */
  private async conclude(outcome: ChildOutcome): Promise<void> {
    const { run, child } = this.context;
    const { number } = child.prompt;
    if (outcome.state !== "complete") return this.settle(outcome);

    const answer = await saveOutput(this.context, outcome);
    if (child.prompt.number !== number) return;
    if (child.plan.gate) run.record({ type: "child.gated", key: child.plan.key, answer });
    else await this.settle(answer);
  }

  private async settle(outcome: ChildOutcome): Promise<void> {
    const { services, run, child } = this.context;
    const { lease } = this;
    const { number } = child.prompt;

    this.connection.provider.leave();
    // The nested runs may be working in this child's worktree, so they must stop before the capture.
    if (outcome.state !== "complete") await stopNested(this.context, services.closing);
    await lease?.capture();
    if (child.prompt.number !== number) return;

    const settled: Entry = {
      type: "child.settled",
      key: child.plan.key,
      outcome,
      usage: usageOf(run, child),
      revision: lease?.revision,
    };
    const leaseEntries = lease?.entriesFor(outcome.state === "complete" ? "succeeded" : "ended");
    run.recordAll(leaseEntries ?? [run, []], [run, [settled]], ...outsideReviews(this.context, outcome));
  }

  /** Ends every process that the child's attempts have left running. The attempts must be over. */
  private async endAttempts(): Promise<void> {
    const attempts = this.context.child.attempts.slice(this.lastEndedAttempt);
    if (attempts.length === 0) return;

    await endAttempts(this.context, attempts);
    this.lastEndedAttempt += attempts.length;
  }

  /** Closes the attempt, and captures the worktree only once no process can write to it. */
  private async closeAttempt(action: ChildAction & { action: "closeAttempt" }): Promise<void> {
    const { hasExited, needsCapture } = action;
    const { run, child } = this.context;
    if (needsCapture && hasExited) await this.lease?.capture();
    if (child.phase.state !== "settled") return;

    run.record({ type: "attempt.ended", key: child.plan.key });
    if (hasExited) return;

    await this.endAttempts();
    if (needsCapture) await this.lease?.capture();
  }

  private async cleanUp(): Promise<void> {
    const { run, child } = this.context;
    const { version } = child;
    await Promise.all([this.endAttempts(), endGate(this.context)]);
    if (child.version === version) await this.lease?.leave();
    if (child.phase.state === "settled") run.record({ type: "child.cleanedUp", key: child.plan.key });
  }
}
