import { EventEmitter } from "node:events";
import { rm } from "node:fs/promises";
import PQueue from "p-queue";
import { type ApplyView, applyView } from "../../api/handoff-schemas.ts";
import { hasCode, LanesError, messageOf, problemOf } from "../../base/errors.ts";
import { describePausedTrain } from "../../format/handoffs.ts";
import type { Environment } from "../../platform/environment.ts";
import { portableEnvironment } from "../../platform/environment.ts";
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

/** The project's applies: each is checked, merged, recorded and only then written, by this host or by the next. */
export class Applies extends EventEmitter<{ changed: [ApplyView]; idle: [] }> {
  private readonly services: Services;
  private readonly runs: Runs;
  private readonly writer: CheckoutWriter;
  private readonly underWay = new Map<string, { done: Promise<ApplyView>; cancel: AbortController }>();
  private readonly rejoins = new Map<string, (env: Environment) => void>();
  /** Whatever reads a checkout in order to write to it takes its turn here. */
  private readonly turns = new PQueue({ concurrency: 1 });

  constructor(services: Services, runs: Runs) {
    super();
    this.setMaxListeners(0);
    this.services = services;
    this.runs = runs;
    this.writer = new CheckoutWriter(services, runs);

    // If this fails, the next apply or undo tries again, and has someone to tell.
    for (const record of runs.journal.appliesIn(["checking", "cancelling", "writing", "undoing"])) {
      this.track(record.id, async (signal) =>
        this.drive(record, await this.environmentFor(record), signal),
      ).catch((error: unknown) => services.log(messageOf(error)));
    }
  }

  get isIdle(): boolean {
    return this.underWay.size === 0;
  }

  /** The latest, and any train that is still running or waits for the user. */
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

  /** Resolves when it is over. Asking again with the same id waits for the same apply. */
  start(request: ApplyRequest): Promise<ApplyView> {
    this.rejoins.get(request.id)?.(request.env);
    return this.track(request.id, async (signal) => {
      const record =
        this.runs.journal.apply(request.id) ?? (await planApply(this.services, this.runs, request));
      return this.drive(record, request.env, signal);
    });
  }

  /** Continues a train that waits for the user, and resolves when it is over. */
  async resume(id: string, env: Environment): Promise<ApplyView> {
    const record = await this.pausedOrLater(id);
    return this.track(id, (signal) => {
      const apply = this.open(record);
      if (record.state === "paused") apply.commit({ type: "resumed" });
      return this.drive(apply.record, env, signal);
    });
  }

  /** Only a train can be cancelled. That is in the journal before anything is stopped, so no later host applies it. */
  async cancel(id: string): Promise<void> {
    const [running, found] = [this.underWay.get(id), this.runs.journal.apply(id)];
    if (found && isCancellable(found)) this.open(found).commit({ type: "cancelled" });
    if (running) return running.cancel.abort();

    const record = await this.pausedOrLater(id);
    await this.track(id, (signal) => this.drive(record, portableEnvironment(process.env), signal));
  }

  /** Takes back the latest apply that stands. Asking again with the same id takes back no more. */
  undo(request: UndoRequest): Promise<ApplyView> {
    const { id, skip } = request;
    return this.track(id, () =>
      this.inTurn(async () => {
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

  /** Drops the saved files of applies from before the cutoff, which can then not be undone. */
  async expire(cutoff: number): Promise<void> {
    await this.inTurn(async () => {
      const { journal } = this.runs;
      for (const { id, startedAt } of journal.appliesIn(["applied", "refused", "undone", "kept"]))
        if (startedAt <= cutoff) journal.saveRecord(pendingDeletion, id, { id });

      // This includes those that an earlier host died in the middle of.
      for (const { id } of journal.records(pendingDeletion, pendingDeletionRecord.parse)) {
        journal.forgetApply(id);
        await rm(applyFolder(this.services.project.store, id), { recursive: true, force: true });
        journal.forgetRecord(pendingDeletion, id);
      }
    });
  }

  /** A host that has just started may still be about to pause it. */
  private async pausedOrLater(id: string): Promise<ApplyRecord> {
    const { journal } = this.runs;
    const found = journal.apply(id);
    if (!found)
      throw new LanesError(
        "not_found",
        `There is no merge train ${id}. "pi-lanes status" names one that waits.`,
      );

    if (decideApply(found, this.services.clock.now()) === "pause") await this.underWay.get(id)?.done;
    return journal.apply(id) ?? found;
  }

  /** A check may need the environment of whoever asked for it, and they ask each new host again. */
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
    // From here on, the train's own progress can no longer overwrite the cancellation.
    cancel.addEventListener("abort", () => {
      apply.record = runs.journal.apply(record.id) ?? apply.record;
    });
    const train = new Train({
      services,
      runs,
      apply,
      env,
      signal: AbortSignal.any([cancel, services.closing]),
    });

    while (true) {
      // It may have been cancelled before it was first recorded.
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
          await this.inTurn(() => this.refuseOnFailure(apply, cancel, () => this.writer.apply(apply, env)));
          break;
        case "finishWrite":
          return this.inTurn(async () => runs.journal.apply(record.id) ?? apply.record);
      }
    }
  }

  private async refuseOnFailure(apply: Apply, cancel: AbortSignal, work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      this.services.closing.throwIfAborted();
      // Once it is writing, only the writer can say what became of it.
      if (apply.record.state === "writing") throw error;
      if (!cancel.aborted || apply.record.check === undefined)
        apply.commit({ type: "refused", error: problemOf(error) });
    }
  }

  /** A write that was interrupted is settled before anything else looks at a checkout. */
  private inTurn<Value>(work: () => Promise<Value>): Promise<Value> {
    return this.turns.add(async () => {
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
      // The files are written by now. A run in quarantine cannot be told so, and must not block all later applies.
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

/** A copy, with only what clients may rely on. */
function viewOf(record: ApplyRecord): ApplyView {
  return applyView.parse(record);
}
