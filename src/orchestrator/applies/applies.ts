import { EventEmitter } from "node:events";
import { rm } from "node:fs/promises";
import PQueue from "p-queue";
import { type ApplyView, applyView } from "../../api/handoff-schemas.ts";
import { hasCode, LanesError, messageOf, problemOf } from "../../base/errors.ts";
import { describePausedTrain } from "../../format/handoffs.ts";
import { type Environment, portableEnvironment } from "../../platform/environment.ts";
import { decideApply, isCancellable } from "../domain/apply-state.ts";
import type { Runs } from "../state/runs.ts";
import type { Services } from "../state/services.ts";
import { applyFolder } from "../storage/layout.ts";
import type { ApplyRecord } from "../storage/schemas/applies.ts";
import { pendingDeletionRecord } from "../storage/schemas/records.ts";
import { Apply } from "./apply.ts";
import { type ApplyRequest, planApply } from "./request.ts";
import { Train } from "./train.ts";
import { CheckoutWriter, type UndoRequest } from "./writer.ts";

const rejoinMs = 1000;
/** The kind of the records that name an apply whose folder is to be removed. */
const pendingDeletion = "expired apply";

/** Runs the project's applies. Each is checked, merged and recorded before this host or the next one writes it. */
export class Applies extends EventEmitter<{ changed: [ApplyView]; idle: [] }> {
  private readonly services: Services;
  private readonly runs: Runs;
  private readonly writer: CheckoutWriter;
  private readonly underWay = new Map<string, { done: Promise<ApplyView>; cancel: AbortController }>();
  private readonly rejoins = new Map<string, (env: Environment) => void>();
  /** Queues all work that reads a checkout in order to write to it. */
  private readonly queue = new PQueue({ concurrency: 1 });

  constructor(services: Services, runs: Runs) {
    super();
    this.setMaxListeners(0);
    this.services = services;
    this.runs = runs;
    this.writer = new CheckoutWriter(services, runs);

    // A failure here is only logged. The next apply or undo tries again, and can report the error to its caller.
    for (const record of runs.journal.appliesIn(["checking", "cancelling", "writing", "undoing"])) {
      this.track(record.id, async (signal) =>
        this.drive(record, await this.environmentFor(record), signal),
      ).catch((error: unknown) => services.log(messageOf(error)));
    }
  }

  get isIdle(): boolean {
    return this.underWay.size === 0;
  }

  /** Returns the latest apply, and every merge train that is running or waits for the user. */
  recent(): ApplyView[] {
    const { journal } = this.runs;
    const latest = journal.appliesIn(applyView.shape.state.options, 1);
    return [...journal.appliesIn(["checking", "paused"]), ...latest].map(viewOf);
  }

  notices(): string[] {
    const isStale = (record: ApplyRecord): boolean =>
      record.state === "paused" || decideApply(record, this.services.clock.now()) === "pause";
    return this.runs.journal.appliesIn(["checking", "paused"]).filter(isStale).map(describePausedTrain);
  }

  last(): ApplyView | undefined {
    const record = this.runs.journal.lastApplied();
    return record && viewOf(record);
  }

  /** Starts an apply and resolves when it ends. A second request with the same id waits for the same apply. */
  start(request: ApplyRequest): Promise<ApplyView> {
    this.rejoins.get(request.id)?.(request.env);
    return this.track(request.id, async (signal) => {
      const record =
        this.runs.journal.apply(request.id) ?? (await planApply(this.services, this.runs, request));
      return this.drive(record, request.env, signal);
    });
  }

  /** Continues a merge train that waits for the user, and resolves when the train ends. */
  async resume(id: string, env: Environment): Promise<ApplyView> {
    const record = await this.pausedOrLater(id);
    return this.track(id, (signal) => {
      const apply = this.open(record);
      if (record.state === "paused") apply.commit({ type: "resumed" });
      return this.drive(apply.record, env, signal);
    });
  }

  /** Cancels a merge train. Records that before it stops anything, so that no later host applies the train. */
  async cancel(id: string): Promise<void> {
    const [running, found] = [this.underWay.get(id), this.runs.journal.apply(id)];
    if (found && isCancellable(found)) this.open(found).commit({ type: "cancelled" });
    if (running) return running.cancel.abort();

    const record = await this.pausedOrLater(id);
    await this.track(id, (signal) => this.drive(record, portableEnvironment(process.env), signal));
  }

  /** Undoes the latest apply that is still in effect. A second request with the same id undoes nothing more. */
  undo(request: UndoRequest): Promise<ApplyView> {
    const { id, skip } = request;
    return this.track(id, () =>
      this.enqueue(async () => {
        const { journal } = this.runs;
        const done = journal
          .appliesIn(["undone", "kept"])
          .find((each) => "undoneBy" in each && each.undoneBy === id);
        if (done) return done;

        const record = journal.lastApplied();
        if (!record) throw new LanesError("nothing_to_undo", "There is no apply to undo.");

        const apply = this.open(record);
        if (skip) apply.commit({ type: "kept", request: id });
        else await this.writer.undo(apply, request);
        return apply.record;
      }),
    );
  }

  /** Deletes the saved files of applies from before the cutoff. Those applies can then no longer be undone. */
  async expire(cutoff: number): Promise<void> {
    await this.enqueue(async () => {
      const { journal } = this.runs;
      for (const { id, startedAt } of journal.appliesIn(["applied", "refused", "undone", "kept"]))
        if (startedAt <= cutoff) journal.saveRecord(pendingDeletion, id, { id });

      // This includes deletions that an earlier host did not finish.
      for (const { id } of journal.records(pendingDeletion, pendingDeletionRecord.parse)) {
        journal.forgetApply(id);
        await rm(applyFolder(this.services.project.store, id), { recursive: true, force: true });
        journal.forgetRecord(pendingDeletion, id);
      }
    });
  }

  /** Returns a train's record. If this host has just started and is about to pause the train, waits for that first. */
  private async pausedOrLater(id: string): Promise<ApplyRecord> {
    const { journal } = this.runs;
    const found = journal.apply(id);
    if (!found)
      throw new LanesError(
        "not_found",
        `There is no merge train ${id}. Run "pi-lanes status" to see the trains that are waiting.`,
      );

    if (decideApply(found, this.services.clock.now()) === "pause") await this.underWay.get(id)?.done;
    return journal.apply(id) ?? found;
  }

  /** Waits briefly for the client to repeat its request to this host, because a check may need its environment. */
  private async environmentFor(record: ApplyRecord): Promise<Environment> {
    const own = portableEnvironment(process.env);
    if (decideApply(record, this.services.clock.now()) !== "runTrain") return own;

    return new Promise<Environment>((resolve) => {
      this.rejoins.set(record.id, resolve);
      this.services.clock.after(rejoinMs, () => resolve(own));
    }).finally(() => this.rejoins.delete(record.id));
  }

  private async drive(record: ApplyRecord, env: Environment, cancel: AbortSignal): Promise<ApplyRecord> {
    const { services, runs } = this;
    const apply = this.open(record);
    // Reloads the record on a cancellation, so that the train's own progress cannot overwrite the cancellation.
    cancel.addEventListener("abort", () => {
      apply.record = runs.journal.apply(record.id) ?? apply.record;
    });
    const signal = AbortSignal.any([cancel, services.closing]);
    const train = new Train({ services, runs, apply, env, signal });

    while (true) {
      // The train may have been cancelled before it was first recorded.
      if (cancel.aborted && isCancellable(apply.record)) apply.commit({ type: "cancelled" });
      switch (decideApply(apply.record, this.services.clock.now())) {
        case "none":
          return apply.record;
        case "pause":
          apply.commit({ type: "paused" });
          break;
        case "runTrain":
          await this.refuseOnFailure(apply, cancel, () => train.run());
          break;
        case "clearTrain":
          await train.clear();
          apply.commit({
            type: "refused",
            error: { code: "cancelled", message: "The merge train was cancelled. Nothing was applied." },
          });
          break;
        case "merge":
          await this.enqueue(() => this.refuseOnFailure(apply, cancel, () => this.writer.apply(apply, env)));
          break;
        case "finishWrite":
          return this.enqueue(async () => runs.journal.apply(record.id) ?? apply.record);
      }
    }
  }

  private async refuseOnFailure(apply: Apply, cancel: AbortSignal, work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      this.services.closing.throwIfAborted();
      // The checkout may be half written, so only the writer can decide the outcome.
      if (apply.record.state === "writing") throw error;
      if (!cancel.aborted || apply.record.check === undefined)
        apply.commit({ type: "refused", error: problemOf(error) });
    }
  }

  /** Queues the work, and finishes any interrupted write before the work reads a checkout. */
  private enqueue<Value>(work: () => Promise<Value>): Promise<Value> {
    return this.queue.add(async () => {
      for (const record of this.runs.journal.appliesIn(["writing", "undoing"]))
        await this.finishWrite(this.open(record));
      return work();
    });
  }

  private async finishWrite(apply: Apply): Promise<void> {
    try {
      await this.writer.resume(apply);
    } catch (error) {
      if (!hasCode(error, "record_damaged")) throw error;
      // The files are written by now. A quarantined run cannot record that, but it must not block all later applies.
      apply.commit({ type: "written" });
    }
  }

  private track(id: string, work: (cancel: AbortSignal) => Promise<ApplyRecord>): Promise<ApplyView> {
    const known = this.underWay.get(id);
    if (known) return known.done;

    const cancel = new AbortController();
    const done = work(cancel.signal)
      .then(viewOf)
      .finally(() => {
        this.underWay.delete(id);
        this.emit("idle");
      });
    this.underWay.set(id, { done, cancel });
    return done;
  }

  private open(record: ApplyRecord): Apply {
    return new Apply(record, this.services.clock, (next) => {
      this.runs.journal.saveApply(next);
      this.emit("changed", viewOf(next));
    });
  }
}

/** Returns a copy with only the fields that clients may rely on. */
function viewOf(record: ApplyRecord): ApplyView {
  return applyView.parse(record);
}
