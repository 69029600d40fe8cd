import { mkdir } from "node:fs/promises";
import type PQueue from "p-queue";
import { messageOf } from "../../protocol/errors.ts";
import type { Gate } from "../../protocol/params.ts";
import { Doorbell } from "../doorbell.ts";
import { outsideReviews } from "../handoffs/judgment.ts";
import { isStoreFailure, persevere } from "../persevere.ts";
import type { ChildOutcome, Entry, Success } from "../store/entries.ts";
import { type Attempt, needsOnlyGate, openAttempt } from "../store/state.ts";
import { usageOf } from "../store/usage.ts";
import { raiseAlarm } from "./alarm.ts";
import { noteBranch } from "./branch.ts";
import { type Charge, Contact, readReport } from "./contact.ts";
import { Deadline } from "./deadline.ts";
import { gatherEvidence, withHold } from "./evidence.ts";
import { endGate, passGate } from "./gate.ts";
import { inheritSession } from "./inheritance.ts";
import { stopNested } from "./intervention.ts";
import { standBy, startAttempt } from "./launch.ts";
import { saveOutput } from "./output.ts";
import { PaneWatch } from "./panes.ts";
import { isGone } from "./presence.ts";
import { Slot } from "./slot.ts";
import { sweep } from "./sweep.ts";
import { Tenancy } from "./tenancy.ts";
import { dealWithWaits } from "./unattended.ts";
import { decide, lookEveryMs, needsSlot, type Verdict } from "./verdict.ts";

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
  private readonly doorbell = new Doorbell();
  private readonly panes: PaneWatch;
  private readonly tenancy: Tenancy | undefined;
  /** Absent until this host has taken the run up, and so knows how much of the time since counts. */
  private deadline: Deadline | undefined;
  private preparation: AbortController | undefined;
  /** The latest attempt of which we have made sure that nothing runs. */
  private sweptAttempt = 0;
  private exitDueAt: number | undefined;

  constructor(charge: Charge, queues: PQueue[], onLingering: () => void) {
    const handoff = charge.run.handoffOf(charge.child);
    this.charge = charge;
    this.onLingering = onLingering;
    this.contact = new Contact(charge, () => this.wake());
    this.slot = new Slot(queues, () => this.wake());
    this.panes = new PaneWatch(charge, () => this.wake());
    this.tenancy = handoff && new Tenancy(charge, handoff);

    if (charge.child.phase.state !== "settled") this.takeSlot();
  }

  wake(): void {
    if (this.charge.child.stopReason) this.preparation?.abort();
    this.deadline?.update();
    this.doorbell.ring();
  }

  /** Resolves when the child is tidied, and rejects only when the host closes. */
  async supervise(): Promise<void> {
    const { services, run, child } = this.charge;
    this.deadline = new Deadline(this.charge);
    this.deadline.update();

    while (!child.isTidied) {
      await persevere(services, run, async () => {
        const { version } = child;
        await this.panes.look();
        if (child.version === version)
          await (child.phase.state === "settled" ? this.seeOff() : this.seeThrough());
      });
    }
    this.panes.close();
  }

  private async seeThrough(): Promise<void> {
    const { run, child } = this.charge;
    const { version, plan, brief } = child;
    const { pauseRequest } = run.root.state;
    this.isLingering = false;
    this.exitDueAt = undefined;
    this.tenancy?.enter();

    if (brief.gated) return this.seeThroughGate(plan.gate, brief.gated);

    const found = await gatherEvidence(this.charge, this.contact, {
      isSwept: this.sweptAttempt >= child.attempts.length,
      hasSlot: this.slot.isHeld,
      paneHold: this.panes.hold,
    });
    if (found.presence.type === "joined") await noteBranch(this.charge);
    dealWithWaits(this.charge);
    if (child.version !== version) return;

    const evidence = withHold(this.charge, this.contact, found);
    const error = evidence.hold?.cause === "provider" && this.contact.provider.enforcePatience();
    if (error) run.record({ type: "child.stopping", key: plan.key, reason: error, isFailure: true });
    if (child.version !== version || run.root.state.pauseRequest !== pauseRequest) return;

    if (needsSlot(evidence)) this.takeSlot();
    else this.slot.release();
    await this.carryOut(decide(evidence));
  }

  private takeSlot(): boolean {
    return this.slot.take({ hasBegun: this.charge.child.attempts.length > 0 });
  }

  private async seeThroughGate(gate: Gate | undefined, answer: Success): Promise<void> {
    const { child } = this.charge;
    this.contact.provider.leave();

    // A gate that is run again may find its worktree gone.
    if (!child.stopReason && !(await this.prepare())) return;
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
    }
  }

  private async launch(): Promise<void> {
    const { run, child, environment } = this.charge;

    await mkdir(run.layout.childFolder(child.plan), { recursive: true, mode: 0o700 });
    environment.expect();
    if (!(await this.prepare()) || child.stopReason) return;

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
    run.runs.record(visit ?? [run, []], [run, [settled]], ...outsideReviews(this.charge, outcome));
  }

  /** Ends all that the child's attempts so far have left running. They must be over. */
  private async sweep(): Promise<void> {
    const attempts = this.charge.child.attempts.slice(this.sweptAttempt);
    if (attempts.length === 0) return;

    await sweep(this.charge, attempts);
    this.sweptAttempt += attempts.length;
  }

  /** After the child has settled. What it started, such as a dev server, may serve the run until that ends. */
  private async seeOff(): Promise<void> {
    const { run, child } = this.charge;
    const attempt = openAttempt(child);
    this.slot.release();

    if (attempt) return this.awaitExit(attempt);
    if (!run.state.ending || this.panes.isAboutToClose) return this.doorbell.wait();

    const { version } = child;
    await Promise.all([this.sweep(), endGate(this.charge)]);
    if (child.version === version) await this.tenancy?.leave();
    if (child.phase.state === "settled") run.record({ type: "child.tidied", key: child.plan.key });
  }

  private async awaitExit(attempt: Attempt): Promise<void> {
    const { services, run, child } = this.charge;
    const { version } = child;
    const hasGone = await isGone(this.charge, attempt);
    const isWanted = child.plan.interactive || (await readReport(this.charge))?.occupied;
    if (child.version !== version) return;

    if (!hasGone && !child.stopReason && isWanted) {
      this.isLingering = true;
      this.exitDueAt = undefined;
      this.onLingering();

      const { bridge, silentSince } = this.contact.heard;
      return this.doorbell.wait(bridge || performance.now() - silentSince > graceMs ? lookEveryMs : 100);
    }

    this.exitDueAt ??= performance.now() + graceMs;
    if (!hasGone && !child.stopReason && performance.now() < this.exitDueAt) return this.doorbell.wait(25);

    // The person may have gone on working with it, also under an earlier host.
    const mayHaveWorked = this.isLingering || isWanted || attempt.startedAt < services.startedAt;
    if (mayHaveWorked && hasGone) await this.tenancy?.capture();
    if (child.phase.state !== "settled") return;

    run.record({ type: "attempt.ended", key: child.plan.key });
    if (hasGone) return;

    await this.sweep();
    if (mayHaveWorked) await this.tenancy?.capture();
  }
}
