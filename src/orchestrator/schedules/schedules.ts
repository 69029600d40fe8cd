import type { HostApi } from "../../api/methods.ts";
import type { RunHeader } from "../../api/runs.ts";
import type { ScheduleView } from "../../api/schedules.ts";
import { isStoreFailure, LanesError, messageOf } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { limits } from "../../base/limits.ts";
import { onlyMatch } from "../../base/prefix.ts";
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

/** Timers stop while the machine sleeps, so the clock is read this often. */
const lookEveryMs = 30_000;
/** A due time that is noticed later than this counts as missed. */
const graceMs = 2 * lookEveryMs;
const retryMs = 5000;

export interface ScheduledRuns {
  /** Makes all the checks that starting the run would make, and returns the request to store. */
  prepareRequest(request: AddRequest): Promise<ScheduledRequest>;
  /** Starts the run, unless it has already started. Without `env`, the run uses the host's environment. */
  startRun(
    request: ScheduledRequest,
    firing: { id: string; scheduleId: string; env?: Environment },
  ): Promise<Run>;
  /** Offers an environment to a run that had to use the host's. */
  offerEnvironment(run: Run, env: Environment): void;
}

/** Starts runs at their due times. Each time starts one run, even after a crash. A schedule's runs never overlap. */
export class Schedules {
  /** Its `changed` event also fires when a schedule's last run changes. */
  readonly records: RecordStore<ScheduleRecord>;
  private readonly services: Pick<Services, "clock" | "closing" | "log"> & { isUninstalled?: () => boolean };
  private readonly runs: Runs;
  private readonly scheduledRuns: ScheduledRuns;
  private readonly clock: Clock;
  /** The environment of the client that added or resumed each schedule. It is lost when this host ends. */
  private readonly environments = new Map<string, Environment>();
  private readonly firings = new Map<string, Promise<Run>>();
  /** When to try again, for each schedule that could not start its run. */
  private readonly retries = new Map<string, number>();
  /** How many checks in a row have found Pi Lanes uninstalled. An update also removes the package for a moment. */
  private uninstalledChecks = 0;
  private cancelAlarm = (): void => {};

  constructor(services: Schedules["services"], runs: Runs, scheduledRuns: ScheduledRuns) {
    this.services = services;
    this.runs = runs;
    this.scheduledRuns = scheduledRuns;
    this.clock = services.clock;
    this.records = new RecordStore(runs.journal, "schedule", scheduleRecord);

    runs.on("recorded", ({ state }) => state.spec.scheduleId && this.records.emit("changed"));
    services.closing.addEventListener("abort", () => this.cancelAlarm());
    this.setAlarm();
  }

  get isIdle(): boolean {
    if (this.uninstalledChecks > 1) return this.firings.size === 0;
    return this.records.all.every((schedule) => !schedule.firing && nextOf(schedule) === undefined);
  }

  list(): ScheduleView[] {
    return this.records.all.map((schedule) => this.viewOf(schedule));
  }

  get(word: string): ScheduleView & { script: string } {
    const schedule = this.find(word);
    return { ...this.viewOf(schedule), script: schedule.request.source.script };
  }

  /** Returns the last run of each schedule, and of each mission that a schedule joins. */
  runsInUse(): string[] {
    return this.records.all.flatMap(({ lastRun, request: { options } }) => {
      const [mission] = options.missionId ? this.runs.journal.missions(options.missionId, 1) : [];
      return [lastRun, mission?.runs.at(-1)].filter((run) => run !== undefined);
    });
  }

  async add(request: AddRequest): Promise<ScheduleView> {
    const { id, name, when, catchUp = "latest", env } = request;
    const now = this.clock.now();
    if (!this.records.get(id)) {
      const timing = parseTiming(when, now);
      const order = await this.scheduledRuns.prepareRequest(request);
      this.makeRoom();

      const title = oneLine(name ?? "", 80) || oneLine(order.source.name, 80);
      this.records.save({
        id,
        name: title,
        timing,
        catchUp,
        request: order,
        isPaused: false,
        doneUntil: now,
      });
    }

    this.environments.set(id, env);
    return this.changed(id);
  }

  pause(word: string): ScheduleView {
    const { id } = this.find(word);
    this.records.update(id, { isPaused: true });
    return this.changed(id);
  }

  /** Resumes a schedule. Times that were due during the pause are skipped, unless the schedule runs only once. */
  resume(word: string, env: Environment): ScheduleView {
    const { id, isPaused, timing, doneUntil, request } = this.find(word);
    const skipsAhead = isPaused && timing.type !== "once";
    this.records.update(id, {
      isPaused: false,
      request: { ...request, environmentNames: Object.keys(env) },
      doneUntil: Math.max(doneUntil, skipsAhead ? this.clock.now() : 0),
    });
    this.environments.set(id, env);

    const run = this.lastRunOf(this.find(id));
    if (run) this.scheduledRuns.offerEnvironment(run, env);
    return this.changed(id);
  }

  /** Removes a schedule. A run that it has started continues. */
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
        `A run of "${schedule.name}" is still running. Wait for it, or stop it.`,
      );

    this.records.update(schedule.id, { firing: { at: this.clock.now(), run } });
    return this.fire(schedule.id, env).finally(() => this.setAlarm());
  }

  private find(word: string): ScheduleRecord {
    const { all } = this.records;
    const named = all.filter(({ name }) => name === word);
    const matches = named.length > 0 ? named : all.filter(({ id }) => id.startsWith(word));
    const known = nameSome(all.map(({ id, name }) => `${id} (${name})`)) || "none";
    return onlyMatch(matches, {
      kind: "schedule",
      typed: word,
      advice: `This project's schedules: ${known}.`,
    });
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
    this.cancelAlarm();
    const waiting = this.records.all.filter(({ id }) => !this.firings.has(id));
    const times = waiting.flatMap((schedule) => {
      const dueAt = schedule.firing ? 0 : nextOf(schedule);
      return dueAt === undefined ? [] : Math.max(dueAt, this.retries.get(schedule.id) ?? 0);
    });
    if (times.length === 0 || this.services.closing.aborted) return;

    const untilDue = Math.min(...times) - this.clock.now();
    this.cancelAlarm = this.clock.after(Math.min(Math.max(0, untilDue), lookEveryMs), () => this.fireDue());
  }

  /** Starts nothing while the package is uninstalled. The schedules stay unchanged for the next host. */
  private postponeAll(): void {
    for (const { id } of this.records.all) this.retries.set(id, this.clock.now() + retryMs);
    this.setAlarm();
    if (this.uninstalledChecks !== 2) return;

    this.services.log("Pi Lanes has been uninstalled, so this host starts no more scheduled runs.");
    this.records.emit("changed");
  }

  private async fireDue(): Promise<void> {
    this.uninstalledChecks = this.services.isUninstalled?.() ? this.uninstalledChecks + 1 : 0;
    if (this.uninstalledChecks > 0) return this.postponeAll();

    const checks = this.records.all.map(async ({ id }) => {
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
    await Promise.all(checks);
  }

  /** Records in one write whether the latest due time starts a run. Earlier due times are dropped. */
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
    const { request, firing } = this.records.get(id) as Required<ScheduleRecord>;
    const { at } = firing;

    const starting = this.scheduledRuns.startRun(request, { id: firing.run, scheduleId: id, env });
    const run = await starting.catch((error: unknown) => {
      const last = { at, outcome: "refused", error: messageOf(error) } as const;
      if (!isStoreFailure(error)) this.records.update(id, { firing: undefined, last });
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
    const { id, name, timing, catchUp, isPaused, request, last, firing, doneUntil } = schedule;
    const run = this.lastRunOf(schedule);
    const hasTimeLeft = firing !== undefined || nextDue(timing, doneUntil) !== undefined;

    return {
      id,
      name,
      timing,
      catchUp,
      scriptPath: request.source.path,
      args: request.args,
      state: !hasTimeLeft ? "done" : isPaused ? "paused" : "active",
      nextAt: nextOf(schedule),
      last: last && lastFiringView(last, run && runHeader(run)),
    };
  }
}

function nextOf({ isPaused, timing, doneUntil }: ScheduleRecord): number | undefined {
  return isPaused ? undefined : nextDue(timing, doneUntil);
}

function lastFiringView(
  { at, outcome, error }: NonNullable<ScheduleRecord["last"]>,
  run: RunHeader | undefined,
): ScheduleView["last"] {
  if (outcome === "started") return { at, state: run?.state ?? "complete", run: run?.id, error: run?.error };
  if (outcome !== "skipped") return { at, state: outcome, error };

  const cause = run?.state === "paused" ? "is paused, and waits for you" : "was still running";
  return { at, state: outcome, run: run?.id, error: `The previous run ${cause}.` };
}
