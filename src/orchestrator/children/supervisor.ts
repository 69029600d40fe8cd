import { mkdir } from "node:fs/promises";
import type PQueue from "p-queue";
import { isStoreFailure, messageOf } from "../../base/errors.ts";
import type { Evidence, ExitObservation, Observation } from "../domain/child-decision.ts";
import { decide, needsSlot, type Verdict } from "../domain/child-decision.ts";
import { type Attempt, isTidied, needsOnlyGate, openAttempt } from "../domain/state.ts";
import type { PaneWatch } from "../ports/terminal.ts";
import { Doorbell } from "../ports/wake-signal.ts";
import { outsideReviews } from "../state/handoff-marks.ts";
import { usageOf } from "../state/usage.ts";
import type { ChildOutcome, Entry } from "../storage/schemas/entries.ts";
import { raiseAlarm } from "./attention.ts";
import { noteBranch } from "./branch.ts";
import { Contact, readReport } from "./connection.ts";
import type { Charge } from "./context.ts";
import { Deadline } from "./deadline.ts";
import { endGate, passGate } from "./gate.ts";
import { inheritSession } from "./inheritance.ts";
import { stopNested } from "./intervention.ts";
import { standBy, startAttempt } from "./launch.ts";
import { gatherEvidence, withHold } from "./observation.ts";
import { saveOutput } from "./output.ts";
import { Slot } from "./slot.ts";
import { sweep } from "./sweep.ts";
import { dealWithWaits } from "./unattended.ts";
import { Tenancy } from "./worktree-lease.ts";

/** How long a pi that has answered gets to exit by itself. */
const graceMs = 5000;

/**
 * Sees one child through, from wherever the journal says that it is: it looks, decides, acts and looks
 * again. It keeps nothing in memory that a crash could not afford to lose.
 */
export class Supervisor {
  readonly contact: Contact;
  readonly slot: Slot;
  /** The child has settled, and its terminal stays open for the person. Its run need not wait for it. */
  isLingering = false;

  private readonly charge: Charge;
  private readonly onLingering: () => void;
  private readonly doorbell: Doorbell;
  private readonly panes: PaneWatch;
  private readonly tenancy: Tenancy | undefined;
  /** Absent until this host has taken the run up, and so knows how much of the time since counts. */
  private deadline: Deadline | undefined;
  private preparation: AbortController | undefined;
  /** The latest attempt of which we have made sure that nothing runs. */
  private sweptAttempt = 0;
  private exitDueAt: number | undefined;

  constructor(charge: Charge, queues: PQueue[], onLingering: () => void) {
    const { services, run, child } = charge;
    const handoff = run.handoffOf(child);
    this.doorbell = new Doorbell(services.clock);
    this.charge = charge;
    this.onLingering = onLingering;
    this.contact = new Contact(charge, () => this.wake());
    this.slot = new Slot(queues, () => this.wake());
    this.panes = services.callerTerminal.watchPanes({
      child,
      sessionFile: run.layout.session(child.plan),
      record: (entry) => run.record(entry),
      wake: () => this.wake(),
    });
    this.tenancy = handoff && new Tenancy(charge, handoff);

    if (child.phase.state !== "settled") this.takeSlot();
  }

  wake(): void {
    if (this.charge.child.stop) this.preparation?.abort();
    this.deadline?.update();
    this.doorbell.ring();
  }

  /** Resolves when the child has been cleaned up. `runStep` deals with the errors of each step. */
  async supervise(runStep: (step: () => Promise<void>) => Promise<void>): Promise<void> {
    this.deadline = new Deadline(this.charge);
    this.deadline.update();

    while (!isTidied(this.charge.child)) await runStep(() => this.step());
    this.panes.close();
  }

  /** Observing takes time. If anything about the child is recorded meanwhile, the next step observes again. */
  private async step(): Promise<void> {
    const { run, child } = this.charge;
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
    const { run, child } = this.charge;
    if (child.phase.state === "settled") {
      const attempt = openAttempt(child);
      if (attempt) return this.observeExit(attempt);
      return {
        stage: "settled",
        isRunEnding: run.state.ending !== undefined,
        isPaneClosing: this.panes.isAboutToClose,
      };
    }

    this.isLingering = false;
    this.exitDueAt = undefined;
    this.tenancy?.enter();
    const { gated: answer } = child.brief;
    return answer
      ? { stage: "gate", answer, isStopping: child.stop !== undefined }
      : this.observeWork(isCurrent);
  }

  private async observeWork(isCurrent: () => boolean): Promise<Evidence | undefined> {
    const { run, child } = this.charge;
    const found = await gatherEvidence(this.charge, this.contact, {
      isSwept: this.sweptAttempt >= child.attempts.length,
      hasSlot: this.slot.isHeld,
      paneHold: this.panes.hold,
    });
    if (found.presence.type === "joined") await noteBranch(this.charge);
    dealWithWaits(this.charge);
    // What follows puts the child in its provider's queue, which an outdated observation must not do.
    if (!isCurrent()) return undefined;

    const evidence = withHold(this.charge, this.contact, found);
    const error = evidence.hold?.cause === "provider" && this.contact.provider.enforcePatience();
    if (error) run.record({ type: "child.stopping", key: child.plan.key, reason: error, isFailure: true });
    return evidence;
  }

  private async observeExit(attempt: Attempt): Promise<ExitObservation> {
    const { services, child } = this.charge;
    const hasExited = await services.executor.hasExited(child, attempt);
    const isWanted = child.plan.interactive || (await readReport(this.charge))?.occupied === true;
    const { bridge, silentSince } = this.contact.heard;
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
    return this.slot.take({ hasBegun: this.charge.child.attempts.length > 0 });
  }

  private async runGate({ answer, needsWorktree }: Verdict & { action: "runGate" }): Promise<void> {
    const { child } = this.charge;
    const { gate } = child.plan;
    this.contact.provider.leave();

    if (needsWorktree && !(await this.prepare())) return;
    const outcome = child.brief.gated && (gate ? await passGate(this.charge, gate, answer) : answer);
    if (outcome && child.brief.gated) await this.settle(outcome);
  }

  private async carryOut(verdict: Verdict): Promise<void> {
    const { run, child, environment } = this.charge;
    const { key } = child.plan;

    switch (verdict.action) {
      case "launch":
        return this.takeSlot() ? this.launch() : this.doorbell.wait();
      case "settle":
        return this.conclude(environment.mask(verdict.outcome));
      case "endAttempt": {
        const paused: Entry[] = verdict.pause ? [{ type: "child.paused", key, pause: verdict.pause }] : [];
        return run.record({ type: "attempt.ended", key, loss: environment.mask(verdict.loss) }, ...paused);
      }
      case "endProcesses":
        return this.sweep();
      case "stop":
        return run.record({ type: "child.stopping", key, reason: verdict.reason });
      case "permit":
        this.contact.assign();
        return this.contact.permit();
      case "pause":
        return run.record({ type: "child.paused", key, pause: verdict.pause });
      case "continue":
        return run.record({ type: "child.continued", key, isQueued: verdict.isQueued });
      case "alarm":
        return raiseAlarm(this.charge, verdict.quietMs);
      case "wait":
        if (this.contact.assign()) await standBy(this.charge);
        return this.doorbell.wait(verdict.ms);
      case "runGate":
        return this.runGate(verdict);
      case "linger":
        this.isLingering = true;
        this.exitDueAt = undefined;
        this.onLingering();
        return this.doorbell.wait(verdict.ms);
      case "idle":
        return this.doorbell.wait(verdict.ms);
      case "closeAttempt":
        return this.closeAttempt(verdict);
      case "cleanUp":
        return this.cleanUp();
    }
  }

  private async launch(): Promise<void> {
    const { run, child, environment } = this.charge;

    await mkdir(run.layout.childFolder(child.plan), { recursive: true, mode: 0o700 });
    environment.expect();
    if (!(await this.prepare()) || child.stop) return;

    const { key, takesUp } = child.plan;
    if (takesUp?.answer && needsOnlyGate(child))
      run.record({ type: "child.gated", key, answer: takesUp.answer });
    else await startAttempt(this.charge);
  }

  /** A child whose worktree or conversation cannot be had fails. It never runs without them instead. */
  private async prepare(): Promise<boolean> {
    const { closing } = this.charge.services;
    const preparation = new AbortController();
    this.preparation = preparation;

    try {
      await this.tenancy?.prepare(AbortSignal.any([preparation.signal, closing]));
      await inheritSession(this.charge);
      return true;
    } catch (error) {
      if (preparation.signal.aborted) return false;
      if (closing.aborted || isStoreFailure(error)) throw error;

      await this.settle({ state: "failed", error: this.charge.environment.mask(messageOf(error)) });
      return false;
    }
  }

  /** An answer is saved, and must then get through the child's gate, if it has one. */
  private async conclude(outcome: ChildOutcome): Promise<void> {
    const { run, child } = this.charge;
    const { number } = child.brief;
    if (outcome.state !== "complete") return this.settle(outcome);

    const answer = await saveOutput(this.charge, outcome);
    if (child.brief.number !== number) return;
    if (child.plan.gate) run.record({ type: "child.gated", key: child.plan.key, answer });
    else await this.settle(answer);
  }

  private async settle(outcome: ChildOutcome): Promise<void> {
    const { services, run, child } = this.charge;
    const { tenancy } = this;
    const { number } = child.brief;

    this.contact.provider.leave();
    // They may be working in its worktree.
    if (outcome.state !== "complete") await stopNested(this.charge, services.closing);
    await tenancy?.capture();
    if (child.brief.number !== number) return;

    const settled: Entry = {
      type: "child.settled",
      key: child.plan.key,
      outcome,
      usage: usageOf(run, child),
      revision: tenancy?.revision,
    };
    const visit = tenancy?.entriesFor(outcome.state === "complete" ? "succeeded" : "ended");
    run.recordAll(visit ?? [run, []], [run, [settled]], ...outsideReviews(this.charge, outcome));
  }

  /** Ends all that the child's attempts so far have left running. They must be over. */
  private async sweep(): Promise<void> {
    const attempts = this.charge.child.attempts.slice(this.sweptAttempt);
    if (attempts.length === 0) return;

    await sweep(this.charge, attempts);
    this.sweptAttempt += attempts.length;
  }

  /** The worktree is captured only once nothing can write to it any more. */
  private async closeAttempt({
    hasExited,
    needsCapture,
  }: Verdict & { action: "closeAttempt" }): Promise<void> {
    const { run, child } = this.charge;
    if (needsCapture && hasExited) await this.tenancy?.capture();
    if (child.phase.state !== "settled") return;

    run.record({ type: "attempt.ended", key: child.plan.key });
    if (hasExited) return;

    await this.sweep();
    if (needsCapture) await this.tenancy?.capture();
  }

  private async cleanUp(): Promise<void> {
    const { run, child } = this.charge;
    const { version } = child;
    await Promise.all([this.sweep(), endGate(this.charge)]);
    if (child.version === version) await this.tenancy?.leave();
    if (child.phase.state === "settled") run.record({ type: "child.tidied", key: child.plan.key });
  }
}
