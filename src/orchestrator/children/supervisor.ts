import { mkdir } from "node:fs/promises";
import type PQueue from "p-queue";
import { hasCode, messageOf } from "../../protocol/errors.ts";
import { liveness } from "../../protocol/processes.ts";
import { nodeMode, runtimeFile } from "../../protocol/runtime.ts";
import { oneLine } from "../../protocol/wording.ts";
import type { Backend } from "../backends/backend.ts";
import { Doorbell } from "../doorbell.ts";
import { persevere } from "../persevere.ts";
import type { ChildOutcome, Entry, Pause } from "../store/entries.ts";
import { exportManifest } from "../store/exports.ts";
import { type Attempt, openAttempt } from "../store/state.ts";
import { usageOf } from "../store/view.ts";
import { keeperOf, type WorktreeKeeper } from "../worktrees/keeper.ts";
import { type Charge, Contact, newToken, ownerOf, readReport, seatOf } from "./contact.ts";
import { endProcesses } from "./ending.ts";
import { presenceOf } from "./presence.ts";
import { Slot } from "./slot.ts";
import { decide, type Evidence, lookEveryMs, type Presence, type Verdict } from "./verdict.ts";

/** How long a pi that has answered gets to exit by itself. */
const graceMs = 5000;

const stale: Pause = {
  cause: "stale",
  message: "The run lay interrupted for over a day, and spends nothing more until you resume it.",
};

/**
 * Sees one child through, from wherever the journal says that it is: it looks, decides, acts and looks
 * again. It keeps nothing in memory that a crash could not afford to lose.
 */
export class Supervisor {
  readonly contact: Contact;
  /** The child has settled, and its terminal stays open for the person. Its run need not wait for it. */
  isLingering = false;

  private readonly charge: Charge;
  private readonly onLingering: () => void;
  private readonly doorbell = new Doorbell();
  private readonly slot: Slot;
  private readonly keeper: WorktreeKeeper | undefined;
  private preparation: AbortController | undefined;
  /** The latest attempt of which we have made sure that nothing runs. */
  private sweptAttempt = 0;
  private exitDueAt: number | undefined;

  constructor(charge: Charge, queue: PQueue, onLingering: () => void) {
    const { services, run, child } = charge;
    this.charge = charge;
    this.onLingering = onLingering;
    this.contact = new Contact(charge, () => this.wake());
    this.slot = new Slot(queue, () => this.wake());
    this.keeper = child.worktree && keeperOf(services, run, child);

    if (child.phase.state !== "settled") this.slot.take();
  }

  wake(): void {
    if (this.charge.child.stopReason) this.preparation?.abort();
    this.doorbell.ring();
  }

  /** Resolves when the child is tidied, and rejects only when the host closes. */
  async supervise(): Promise<void> {
    const { services, run, child } = this.charge;

    while (!child.isTidied) {
      await persevere(services, run, () =>
        child.phase.state === "settled" ? this.seeOff() : this.seeThrough(),
      );
    }
  }

  private get backend(): Backend {
    return this.charge.services.backends[this.charge.child.plan.backend];
  }

  private async seeThrough(): Promise<void> {
    const { child } = this.charge;
    this.isLingering = false;
    this.exitDueAt = undefined;

    const { version } = child;
    const evidence = await this.gather();
    if (child.version === version) await this.carryOut(decide(evidence));
  }

  private async gather(): Promise<Evidence> {
    const { run, child, environment } = this.charge;
    const attempt = openAttempt(child);
    const idle: Presence = { type: this.sweptAttempt < child.attempts.length ? "over" : "none" };

    // In this order: once the process is known to be dead, its report is final.
    const presence = attempt ? await presenceOf(this.charge, attempt, this.contact) : idle;
    const report = await readReport(this.charge);
    if (report) run.show(child, { usage: report.usage });

    const backendNeed = this.backend.obstacle();
    return {
      presence,
      progress: report?.brief === child.brief.number ? report.progress : undefined,
      stopReason: child.stopReason,
      pause: child.phase.state === "paused" ? child.phase.pause : undefined,
      resumes: child.brief.resumes,
      losses: child.brief.losses,
      lastLoss: child.restores.at(-1)?.reason,
      obstacle: run.state.isStale
        ? stale
        : backendNeed
          ? { cause: "backend", message: backendNeed }
          : undefined,
      hasNewEnvironment: environment.generation > (this.contact.heard.generation ?? 0),
      sessionFile: run.layout.session(child.plan),
    };
  }

  private async carryOut(verdict: Verdict): Promise<void> {
    const { run, child } = this.charge;
    const { key } = child.plan;

    switch (verdict.action) {
      case "launch":
        return this.slot.take() ? this.launch() : this.doorbell.wait();
      case "settle":
        return this.settle(verdict.outcome);
      case "endAttempt": {
        const paused: Entry[] = verdict.pause ? [{ type: "child.paused", key, pause: verdict.pause }] : [];
        return run.record({ type: "attempt.ended", key, loss: verdict.loss }, ...paused);
      }
      case "endProcesses":
        return this.sweep();
      case "stop":
        return run.record({ type: "child.stopping", key, reason: verdict.reason });
      case "pause":
        return run.record({ type: "child.paused", key, pause: verdict.pause });
      case "continue":
        return run.record({ type: "child.continued", key });
      case "wait":
        this.contact.assign();
        return this.doorbell.wait(verdict.ms);
    }
  }

  private async launch(): Promise<void> {
    const { services, run, child, environment } = this.charge;
    const { key, label } = child.plan;

    await mkdir(run.layout.childFolder(child.plan), { recursive: true, mode: 0o700 });
    environment.expect();
    if (!(await this.prepare()) || child.stopReason) return;

    const ticket = newToken();
    run.record({ type: "attempt.started", key, ticket: ticket.digest });
    run.show(child, { tool: undefined });

    const attempt = openAttempt(child) as Attempt;
    const launcher = runtimeFile(services.runtime, "launcher.cjs");
    await this.backend
      .start(seatOf(child, attempt), {
        title: oneLine(label || key, 40),
        file: services.runtime.node,
        args: [launcher, services.project.store, run.id, key, String(attempt.number), ticket.token],
        env: { HOME: process.env.HOME ?? "/", PATH: process.env.PATH ?? "", ...nodeMode },
      })
      .catch((error: unknown) => {
        if (attempt.redeemed || attempt.isOver) return;
        const loss = { reason: oneLine(messageOf(error), 600), resumes: child.brief.resumes + 1 };
        run.record({ type: "attempt.ended", key, loss });
      });
  }

  /** A child whose worktree cannot be had fails. It never runs in the checkout instead. */
  private async prepare(): Promise<boolean> {
    const preparation = new AbortController();
    this.preparation = preparation;

    try {
      const { services, environment } = this.charge;
      await this.keeper?.prepare(
        () => environment.get(),
        AbortSignal.any([preparation.signal, services.closing]),
      );
      return true;
    } catch (error) {
      if (preparation.signal.aborted) return false;
      if (!hasCode(error, "worktree_failed")) throw error;

      await this.settle({ state: "failed", error: messageOf(error) });
      return false;
    }
  }

  private async settle(outcome: ChildOutcome): Promise<void> {
    const { run, child } = this.charge;
    const brief = child.brief.number;

    await this.capture();
    if (child.brief.number !== brief) return;
    run.record({ type: "child.settled", key: child.plan.key, outcome, usage: usageOf(run, child) });
  }

  private async capture(): Promise<void> {
    if (!this.keeper) return;
    await this.keeper.capture();
    await exportManifest(this.charge.run);
  }

  /** Ends all that the child's attempts so far have left running. They must be over. */
  private async sweep(): Promise<void> {
    const { services, child } = this.charge;
    const attempts = child.attempts.slice(this.sweptAttempt);
    if (attempts.length === 0) return;

    const owners = attempts.map((attempt) => ownerOf(child, attempt));
    const processes = attempts.flatMap(({ redeemed }) => redeemed?.process ?? []);
    await endProcesses({ owners, processes }, services.closing);
    this.sweptAttempt += attempts.length;
  }

  /** After the child has settled. What it started, such as a dev server, may serve the run until that ends. */
  private async seeOff(): Promise<void> {
    const { run, child } = this.charge;
    const attempt = openAttempt(child);
    this.slot.release();

    if (attempt) return this.awaitExit(attempt);
    if (!run.state.ending) return this.doorbell.wait();

    const { version } = child;
    await this.sweep();
    if (child.version === version) await this.keeper?.release();
    if (child.phase.state === "settled") run.record({ type: "child.tidied", key: child.plan.key });
  }

  private async awaitExit({ redeemed, startedAt }: Attempt): Promise<void> {
    const { services, run, child } = this.charge;
    const { version } = child;
    const isGone = !redeemed || (await liveness(redeemed.process)) === "dead";
    const isWanted = child.plan.interactive || (await readReport(this.charge))?.occupied;
    if (child.version !== version) return;

    if (!isGone && !child.stopReason && isWanted) {
      this.isLingering = true;
      this.exitDueAt = undefined;
      this.onLingering();

      const { bridge, silentSince } = this.contact.heard;
      return this.doorbell.wait(bridge || performance.now() - silentSince > graceMs ? lookEveryMs : 100);
    }

    this.exitDueAt ??= performance.now() + graceMs;
    if (!isGone && !child.stopReason && performance.now() < this.exitDueAt) return this.doorbell.wait(25);

    // The person may have gone on working with it, also under an earlier host.
    const mayHaveWorked = this.isLingering || isWanted || startedAt < services.startedAt;
    if (mayHaveWorked && isGone) await this.capture();
    if (child.phase.state !== "settled") return;

    run.record({ type: "attempt.ended", key: child.plan.key });
    if (isGone) return;

    await this.sweep();
    if (mayHaveWorked) await this.capture();
  }
}
