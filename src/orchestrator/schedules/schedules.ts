import type { HostApi } from "../../api/methods.ts";
import type { RunHeader } from "../../api/runs.ts";
import type { ScheduleView } from "../../api/schedules.ts";
import { isStoreFailure, LanesError, messageOf } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { limits } from "../../base/limits.ts";
import { nameSome, oneLine } from "../../base/text.ts";
import { latestDue, nextDue, parseTiming } from "../../config/timing.ts";
import type { Environment } from "../../platform/environment.ts";
import { isSettled } from "../domain/state.ts";
import type { Clock } from "../ports/clock.ts";
import type { Run } from "../state/run.ts";
import type { Runs } from "../state/runs.ts";
import type { Services } from "../state/services.ts";
import { runHeader } from "../state/views.ts";
import { RecordStore } from "../storage/record-store.ts";
import { type ScheduledRequest, type ScheduleRecord, scheduleRecord } from "../storage/schemas/records.ts";

type AddRequest = HostApi["schedule.add"]["params"];

/** Timers stand still while the machine sleeps, so the clock is read this often. */
const lookEveryMs = 30_000;
/** A time that is found later than this was missed. */
const graceMs = 2 * lookEveryMs;
const retryMs = 5000;

export interface ScheduledRuns {
  /** Checks all that starting the run would. */
  prepareRequest(request: AddRequest): Promise<ScheduledRequest>;
  /** Starts the run, unless it has been. With no `env`, it borrows the host's. */
  startRun(
    order: ScheduledRequest,
    firing: { id: string; scheduleId: string; env?: Environment },
  ): Promise<Run>;
  /** To a run that has had to borrow one. */
  offerEnvironment(run: Run, env: Environment): void;
}

/** Starts runs by the clock: once for each due time, whatever dies, and never two of one schedule at once. */
export class Schedules {
  /** Its `changed` also follows a change in a schedule's last run. */
  readonly records: RecordStore<ScheduleRecord>;
  private readonly services: Pick<Services, "clock" | "closing" | "log"> & { isUninstalled?: () => boolean };
  private readonly runs: Runs;
  private readonly runFactory: ScheduledRuns;
  private readonly clock: Clock;
  /** Of whoever added or resumed each. They go with this host. */
  private readonly environments = new Map<string, Environment>();
  private readonly firings = new Map<string, Promise<Run>>();
  /** Those that could not be dealt with, and when to try again. */
  private readonly retries = new Map<string, number>();
  /** How many looks in a row have found Pi Lanes uninstalled. An update also removes the package, for a moment. */
  private looksUninstalled = 0;
  private callOff = (): void => {};

  constructor(services: Schedules["services"], runs: Runs, runFactory: ScheduledRuns) {
    this.services = services;
    this.runs = runs;
    this.runFactory = runFactory;
    this.clock = services.clock;
    this.records = new RecordStore(runs.journal, "schedule", scheduleRecord);

    runs.on("recorded", ({ state }) => state.spec.scheduleId && this.records.emit("changed"));
    services.closing.addEventListener("abort", () => this.callOff());
    this.setAlarm();
  }

  get isIdle(): boolean {
    if (this.looksUninstalled > 1) return this.firings.size === 0;
    return this.records.all.every((schedule) => !schedule.firing && nextOf(schedule) === undefined);
  }

  list(): ScheduleView[] {
    return this.records.all.map((schedule) => this.viewOf(schedule));
  }

  get(word: string): ScheduleView & { script: string } {
    const schedule = this.find(word);
    return { ...this.viewOf(schedule), script: schedule.order.source.script };
  }

  /** The last run of each, and of any mission that one joins. */
  runsInUse(): string[] {
    return this.records.all.flatMap(({ lastRun, order: { options } }) => {
      const [mission] = options.missionId ? this.runs.journal.missions(options.missionId, 1) : [];
      return [lastRun, mission?.runs.at(-1)].filter((run) => run !== undefined);
    });
  }

  async add(request: AddRequest): Promise<ScheduleView> {
    const { id, name, when, catchUp = "latest", env } = request;
    const now = this.clock.now();
    if (!this.records.get(id)) {
      const timing = parseTiming(when, now);
      const order = await this.runFactory.prepareRequest(request);
      this.makeRoom();

      const title = oneLine(name ?? "", 80) || oneLine(order.source.name, 80);
      this.records.save({ id, name: title, timing, catchUp, order, isPaused: false, doneUntil: now });
    }

    this.environments.set(id, env);
    return this.changed(id);
  }

  pause(word: string): ScheduleView {
    const { id } = this.find(word);
    this.records.update(id, { isPaused: true });
    return this.changed(id);
  }

  /** What came due during the pause is left out, unless that was its only time. */
  resume(word: string, env: Environment): ScheduleView {
    const { id, isPaused, timing, doneUntil, order } = this.find(word);
    const skipsAhead = isPaused && timing.type !== "once";
    this.records.update(id, {
      isPaused: false,
      order: { ...order, environmentNames: Object.keys(env) },
      doneUntil: Math.max(doneUntil, skipsAhead ? this.clock.now() : 0),
    });
    this.environments.set(id, env);

    const run = this.lastRunOf(this.find(id));
    if (run) this.runFactory.offerEnvironment(run, env);
    return this.changed(id);
  }

  /** A run of it that is at work goes on. */
  remove(word: string): ScheduleView {
    const schedule = this.find(word);
    this.records.forget(schedule.id);
    this.environments.delete(schedule.id);
    this.setAlarm();
    return { ...this.viewOf(schedule), state: "done", nextAt: undefined };
  }

  async runNow(word: string, run: string, env: Environment): Promise<Run> {
    const schedule = this.find(word);
    if (this.runs.has(run)) return this.runs.get(run);
    if (schedule.firing?.run !== run && this.isRunning(schedule))
      throw new LanesError(
        "still_running",
        `A run of "${schedule.name}" is still at work. Wait for it, or stop it.`,
      );

    this.records.update(schedule.id, { firing: { at: this.clock.now(), run } });
    return this.fire(schedule.id, env).finally(() => this.setAlarm());
  }

  private find(word: string): ScheduleRecord {
    const { all } = this.records;
    const named = all.filter(({ name }) => name === word);
    const [match, other] = named.length > 0 ? named : all.filter(({ id }) => id.startsWith(word));
    if (match && !other) return match;

    const known = nameSome(all.map(({ id, name }) => `${id} (${name})`)) || "none";
    const cause = `${match ? "More than one schedule" : "No schedule"} goes by "${oneLine(word, 80)}"`;
    throw new LanesError("not_found", `${cause}. This project's schedules: ${known}.`);
  }

  private makeRoom(): void {
    if (this.records.all.length < limits.schedules) return;

    const done = this.list().find(({ state }) => state === "done");
    if (!done)
      throw new LanesError("limit", `A project has at most ${limits.schedules} schedules. Remove one.`);
    this.records.forget(done.id);
  }

  private changed(id: string): ScheduleView {
    this.setAlarm();
    return this.viewOf(this.records.get(id) as ScheduleRecord);
  }

  private setAlarm(): void {
    this.callOff();
    const waiting = this.records.all.filter(({ id }) => !this.firings.has(id));
    const times = waiting.flatMap((schedule) => {
      const dueAt = schedule.firing ? 0 : nextOf(schedule);
      return dueAt === undefined ? [] : Math.max(dueAt, this.retries.get(schedule.id) ?? 0);
    });
    if (times.length === 0 || this.services.closing.aborted) return;

    const untilDue = Math.min(...times) - this.clock.now();
    this.callOff = this.clock.after(Math.min(Math.max(0, untilDue), lookEveryMs), () => this.look());
  }

  /** Nothing fires while the package is gone. The schedules stay as they are, for whichever host comes next. */
  private holdBack(): void {
    for (const { id } of this.records.all) this.retries.set(id, this.clock.now() + retryMs);
    this.setAlarm();
    if (this.looksUninstalled !== 2) return;

    this.services.log("Pi Lanes has been uninstalled, so this host starts no more scheduled runs.");
    this.records.emit("changed");
  }

  private async look(): Promise<void> {
    this.looksUninstalled = this.services.isUninstalled?.() ? this.looksUninstalled + 1 : 0;
    if (this.looksUninstalled > 0) return this.holdBack();

    const looks = this.records.all.map(async ({ id }) => {
      try {
        this.takeDueTime(this.records.get(id) as ScheduleRecord);
        if (this.records.get(id)?.firing) await this.fire(id);
        this.retries.delete(id);
      } catch (error) {
        if (!this.services.closing.aborted)
          this.services.log(`Schedule ${id} did not start: ${messageOf(error)}`);
        this.retries.set(id, this.clock.now() + retryMs);
      }
      this.setAlarm();
    });
    await Promise.all(looks);
  }

  /** Decides what becomes of the latest time that has come, and of all before it, in one write. */
  private takeDueTime(schedule: ScheduleRecord): void {
    const { id, timing, doneUntil, isPaused, catchUp, firing } = schedule;
    const now = this.clock.now();
    const at = isPaused || firing ? undefined : latestDue(timing, doneUntil, now);
    if (at === undefined) return;

    const isMissed = catchUp === "none" && now - at > graceMs;
    const outcome = isMissed ? "missed" : this.isRunning(schedule) && "skipped";
    this.records.update(id, {
      doneUntil: at,
      ...(outcome ? { last: { at, outcome } } : { firing: { at, run: newId() } }),
    });
  }

  private fire(id: string, env = this.environments.get(id)): Promise<Run> {
    const firing = this.firings.get(id) ?? this.start(id, env).finally(() => this.firings.delete(id));
    this.firings.set(id, firing);
    return firing;
  }

  private async start(id: string, env: Environment | undefined): Promise<Run> {
    const { order, firing } = this.records.get(id) as Required<ScheduleRecord>;
    const { at } = firing;

    const run = await this.runFactory
      .startRun(order, { id: firing.run, scheduleId: id, env })
      .catch((error: unknown) => {
        if (!isStoreFailure(error))
          this.records.update(id, {
            firing: undefined,
            last: { at, outcome: "refused", error: messageOf(error) },
          });
        throw error;
      });
    this.records.update(id, { firing: undefined, lastRun: run.id, last: { at, outcome: "started" } });
    return run;
  }

  private lastRunOf({ lastRun }: ScheduleRecord): Run | undefined {
    return lastRun !== undefined && this.runs.has(lastRun) ? this.runs.get(lastRun) : undefined;
  }

  private isRunning(schedule: ScheduleRecord): boolean {
    const run = this.lastRunOf(schedule);
    return schedule.firing !== undefined || (run !== undefined && !isSettled(run.state));
  }

  private viewOf(schedule: ScheduleRecord): ScheduleView {
    const { id, name, timing, catchUp, isPaused, order, last, firing, doneUntil } = schedule;
    const run = this.lastRunOf(schedule);
    const header = run && runHeader(run);
    const hasTimeLeft = firing !== undefined || nextDue(timing, doneUntil) !== undefined;

    return {
      id,
      name,
      timing,
      catchUp,
      scriptPath: order.source.path,
      args: order.args,
      state: !hasTimeLeft ? "done" : isPaused ? "paused" : "active",
      nextAt: nextOf(schedule),
      last:
        last &&
        (last.outcome === "started"
          ? { at: last.at, state: header?.state ?? "complete", run: header?.id, error: header?.error }
          : {
              at: last.at,
              state: last.outcome,
              run: last.outcome === "skipped" ? header?.id : undefined,
              error: last.outcome === "skipped" ? whySkipped(header) : last.error,
            }),
    };
  }
}

function nextOf({ isPaused, timing, doneUntil }: ScheduleRecord): number | undefined {
  return isPaused ? undefined : nextDue(timing, doneUntil);
}

function whySkipped(earlier: RunHeader | undefined): string {
  return earlier?.state === "paused"
    ? "The run before it is paused, and waits for you."
    : "The run before it was still at work.";
}
