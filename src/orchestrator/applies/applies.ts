import { EventEmitter } from "node:events";
import { rm } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import PQueue from "p-queue";
import { portableEnvironment } from "../../protocol/environment.ts";
import { hasCode, LanesError, messageOf, problemOf } from "../../protocol/errors.ts";
import { type ApplyView, applyView } from "../../protocol/handoff-schemas.ts";
import type { Environment } from "../../protocol/params.ts";
import { readWorktreeSettings, scopeOf } from "../agents/settings.ts";
import type { Services } from "../services.ts";
import type { ApplyRecord } from "../store/entries.ts";
import { applyFolder } from "../store/layout.ts";
import { litterRecord } from "../store/records.ts";
import type { Runs } from "../store/runs.ts";
import { type ApplyRequest, planApply } from "./request.ts";
import { Train } from "./train.ts";
import { portionsOf, Writer } from "./writer.ts";

const rejoinMs = 1000;
/** The kind of the records that name an apply whose folder is to be removed. */
const pendingDeletion = "expired apply";

/** The project's applies: each is checked, merged, recorded and only then written, by this host or by the next. */
export class Applies extends EventEmitter<{ changed: [ApplyView]; rested: [] }> {
  private readonly services: Services;
  private readonly runs: Runs;
  private readonly writer: Writer;
  private readonly underWay = new Map<string, { done: Promise<ApplyView>; cancel: AbortController }>();
  private readonly rejoins = new Map<string, (env: Environment) => void>();
  /** Whatever reads a checkout in order to write to it takes its turn here. */
  private readonly turns = new PQueue({ concurrency: 1 });

  constructor(services: Services, runs: Runs) {
    super();
    this.setMaxListeners(0);
    this.services = services;
    this.runs = runs;
    this.writer = new Writer(services, runs, (record) => this.save(record));

    // If this fails, the next apply or undo tries again, and has someone to tell.
    for (const record of runs.journal.appliesIn(["checking", "writing", "undoing"])) {
      this.track(record.id, async (signal) =>
        this.drive(record, await this.environmentFor(record), signal),
      ).catch((error: unknown) => services.log(messageOf(error)));
    }
  }

  get isIdle(): boolean {
    return this.underWay.size === 0;
  }

  /** The latest, and any train that is still running. */
  recent(): ApplyView[] {
    const { journal } = this.runs;
    return [...journal.appliesIn(["checking"]), ...journal.appliesIn(applyView.shape.state.options, 1)].map(
      viewOf,
    );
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

  /** Only a train can be cancelled: anything else is over in a moment. */
  cancel(id: string): void {
    this.underWay.get(id)?.cancel.abort();
  }

  /** Takes back the latest apply that stands. Asking again with the same id takes back no more. */
  undo(id: string): Promise<ApplyView> {
    return this.track(id, () =>
      this.inTurn(async () => {
        const { journal } = this.runs;
        const done = journal.appliesIn(["undone"]).find(({ undoneBy }) => undoneBy === id);
        if (done) return done;

        const record = journal.lastApplied();
        if (!record) throw new LanesError("refused", "There is no apply to undo.");

        await this.writer.undo(record, id);
        return record;
      }),
    );
  }

  /** Drops the saved files of applies from before the cutoff, which can then not be undone. */
  async expire(cutoff: number): Promise<void> {
    await this.inTurn(async () => {
      const { journal } = this.runs;
      for (const { id, startedAt } of journal.appliesIn(["applied", "refused", "undone"]))
        if (startedAt <= cutoff) journal.saveRecord(pendingDeletion, id, { id });

      // This includes those that an earlier host died in the middle of.
      for (const { id } of journal.records(pendingDeletion, litterRecord.parse)) {
        journal.forgetApply(id);
        await rm(applyFolder(this.services.project.store, id), { recursive: true, force: true });
        journal.forgetRecord(pendingDeletion, id);
      }
    });
  }

  /** A check may need the environment of whoever asked for it, and they ask each new host again. */
  private async environmentFor({ id, train, state }: ApplyRecord): Promise<Environment> {
    const own = portableEnvironment(process.env);
    if (!train || state !== "checking") return own;

    const rejoined = new Promise<Environment>((resolve) => this.rejoins.set(id, resolve));
    return Promise.race([rejoined, sleep(rejoinMs, own)]).finally(() => this.rejoins.delete(id));
  }

  private async drive(record: ApplyRecord, env: Environment, cancel: AbortSignal): Promise<ApplyRecord> {
    if (record.state === "checking" && record.train) await this.runTrain(record, env, cancel);

    return this.inTurn(async () => {
      if (record.state !== "checking") return this.runs.journal.apply(record.id) ?? record;
      await this.refuseOnFailure(record, () => this.writer.apply(record));
      return record;
    });
  }

  private async runTrain(record: ApplyRecord, env: Environment, cancel: AbortSignal): Promise<void> {
    const { services, runs } = this;
    const { project, closing } = services;
    const first = runs.get(record.steps[0]?.run ?? "");
    const scope = scopeOf(project, first.state.spec);

    const settings = await readWorktreeSettings(scope, record.source);
    const portions = portionsOf(runs, record.steps);
    const signal = AbortSignal.any([cancel, closing]);
    const train = new Train({
      services,
      record,
      portions,
      settings,
      env,
      signal,
      save: () => this.save(record),
    });

    this.save(record);
    await this.refuseOnFailure(record, async () => {
      try {
        await train.run();
      } catch (error) {
        throw cancel.aborted
          ? new LanesError("refused", "The merge train was cancelled. Nothing was applied.")
          : error;
      } finally {
        if (!closing.aborted) await train.clear();
      }
    });
  }

  private async refuseOnFailure(record: ApplyRecord, work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      this.services.closing.throwIfAborted();
      // Once it is writing, only the writer can say what became of it.
      if (record.state !== "checking") throw error;

      for (const step of record.steps) if (step.state === "checking") step.state = "waiting";
      this.save(Object.assign(record, { state: "refused", error: problemOf(error) }));
    }
  }

  /** A write that was interrupted is settled before anything else looks at a checkout. */
  private inTurn<Value>(work: () => Promise<Value>): Promise<Value> {
    return this.turns.add(async () => {
      for (const record of this.runs.journal.appliesIn(["writing", "undoing"]))
        await this.finishWrite(record);
      return work();
    });
  }

  private async finishWrite(record: ApplyRecord): Promise<void> {
    try {
      await this.writer.resume(record);
    } catch (error) {
      if (!hasCode(error, "record_damaged")) throw error;
      // The files are written by now. A run in quarantine cannot be told so, and must not block all later applies.
      this.save({ ...record, state: record.state === "undoing" ? "undone" : "applied" });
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
        this.emit("rested");
      });
    this.underWay.set(id, { done, cancel });
    return done;
  }

  private save(record: ApplyRecord): void {
    this.runs.journal.saveApply(record);
    this.emit("changed", viewOf(record));
  }
}

/** A copy, with only what clients may rely on. */
function viewOf(record: ApplyRecord): ApplyView {
  return applyView.parse(record);
}
