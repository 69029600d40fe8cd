import { EventEmitter } from "node:events";
import { sleptSince } from "../../base/awake-time.ts";
import { LanesError } from "../../base/errors.ts";
import { onlyMatch } from "../../base/prefix.ts";
import { checkRecords, initialState, reduceRun } from "../domain/run-reducer.ts";
import type { Child, RunState } from "../domain/state.ts";
import type { Clock } from "../ports/clock.ts";
import type { Journal } from "../storage/journal.ts";
import { ifReadable } from "../storage/quarantine.ts";
import type { Entry, Recorded } from "../storage/schemas/entries.ts";
import type { ChildAddress, RunSpec } from "../storage/schemas/plans.ts";
import { Run, type RunChild } from "./run.ts";

/** The project's runs. `recorded` follows a journal entry; `changed` follows anything that views show. */
export class Runs extends EventEmitter<Record<"recorded" | "changed", [run: Run, children: Child[]]>> {
  readonly store: string;
  readonly journal: Journal;
  /** The references are weak, so that a run is in memory at most once, and only while something uses it. */
  private readonly loaded = new Map<string, WeakRef<Run>>();
  private readonly clock: Clock;
  private lastCheckedAt: number;

  constructor(store: string, journal: Journal, clock: Clock) {
    super();
    this.setMaxListeners(0);
    this.store = store;
    this.journal = journal;
    this.clock = clock;
    this.lastCheckedAt = clock.now();
  }

  /** Returns the time, after recording any sleep of the machine in the active runs. Each heartbeat calls this. */
  now(): number {
    const idleMs = sleptSince(this.lastCheckedAt, this.clock.now());
    this.lastCheckedAt = this.clock.now();

    const woken: Entry[] = [{ type: "run.recovered", isStale: false, idleMs }];
    if (idleMs > 0) this.record(...this.active().map((run): [Run, Entry[]] => [run, woken]));
    return this.clock.now();
  }

  /** Returns the runs that have work left, oldest first. */
  active(): Run[] {
    return this.allReadable(this.journal.idsWith("active"));
  }

  /** Commits entries of any number of runs together, and then applies them. */
  record(...batches: [Run, Entry[]][]): void {
    for (const { run, children } of this.commit(batches)) this.announce(run, children);
  }

  recordWithoutWaking(run: Run, entry: Entry): void {
    if (this.journal.isActive(run.id)) {
      run.record(entry);
      return;
    }

    const children = this.commit([[run, [entry]]]).flatMap((change) => change.children);
    run.markIdle();
    this.emit("changed", run, children);
  }

  create(id: string, spec: RunSpec, notices: string[]): Run {
    const entries: Entry[] = [
      { type: "run.started", spec },
      ...notices.map((notice) => ({ type: "run.noted" as const, notice })),
    ];
    const at = this.now();
    const parent = spec.parent && this.at(spec.parent);
    const link: Recorded | undefined = parent && {
      run: parent.run.id,
      at,
      entry: { type: "child.delegated", key: parent.child.plan.key, run: id },
    };
    const records = entries.map((entry) => ({ run: id, at, entry }));

    if (this.exists(id))
      throw new LanesError("conflict", `This project already has a run ${id}. Start the run with a new id.`);
    replay(records);
    if (parent && link) this.check(parent.run, [link]);
    this.journal.append([...records, ...(link ? [link] : [])]);

    const run = this.get(id);
    if (parent && link) this.announce(parent.run, reduceRun(parent.run.state, link));
    this.announce(run, []);
    return run;
  }

  /** Returns false for a run that is in quarantine. */
  has(id: string): boolean {
    return this.exists(id) && this.readable(id) !== undefined;
  }

  /** Returns the run with this full id. Throws `record_damaged` for a run that is in quarantine. */
  get(id: string): Run {
    return this.loaded.get(id)?.deref() ?? this.load(id);
  }

  /** Works like `get`, but returns `undefined` for a run that is in quarantine. */
  readable(id: string): Run | undefined {
    return ifReadable(() => this.get(id));
  }

  allReadable(ids: string[]): Run[] {
    return ids.flatMap((id) => this.readable(id) ?? []);
  }

  at({ run, key }: ChildAddress): RunChild {
    return this.get(run).origin(key);
  }

  /** Finds a run by its id, or by the start of its id. */
  find(prefix: string): Run {
    const lookup = {
      kind: "run",
      typed: prefix,
      advice: '"pi-lanes status" lists the runs of this project.',
    };
    return this.get(onlyMatch(this.journal.idsStartingWith(prefix), lookup));
  }

  /** Returns the latest runs and all that are active or wait for a decision, with their families, newest first. */
  list(limit: number): { runs: Run[]; hasOlder: boolean } {
    const recent = this.journal.recentIds(limit + 1);
    const open = [...this.journal.idsWith("active"), ...this.journal.idsWith("undecided")];
    const roots = new Set(this.allReadable([...recent.slice(0, limit), ...open]).map(({ root }) => root));
    const runs = [...roots].flatMap((root) => root.family());

    runs.sort((a, b) => b.state.startedAt - a.state.startedAt);
    return { runs, hasOlder: recent.length > limit };
  }

  private commit(batches: [Run, Entry[]][]): { run: Run; children: Child[] }[] {
    const at = this.now();
    const changes = batches
      .filter(([, entries]) => entries.length > 0)
      .map(([run, entries]) => ({ run, records: entries.map((entry) => ({ run: run.id, at, entry })) }));
    for (const { run, records } of changes) this.check(run, records);
    if (changes.length > 0) this.journal.append(changes.flatMap(({ records }) => records));

    return changes.map(({ run, records }) => ({
      run,
      children: records.flatMap((record) => reduceRun(run.state, record)),
    }));
  }

  private exists(id: string): boolean {
    return this.journal.idsStartingWith(id).includes(id);
  }

  private load(id: string): Run {
    return this.journal.read(id, (records) => {
      const run = new Run(this, id, replay(records));
      // The run is registered first, because the runs that it needs may link back to it.
      this.loaded.set(id, new WeakRef(run));

      try {
        for (const child of run.state.unsettled) this.requireOwners(child);
        return run;
      } catch (error) {
        this.loaded.delete(id);
        throw error;
      }
    });
  }

  /** Throws before anything is committed that the run could not continue from. */
  private check({ state }: Run, records: Recorded[]): void {
    checkRecords(state, records);
    for (const { entry } of records) {
      const reopens = entry.type === "child.prompted" || entry.type === "child.gated";
      const child = reopens && state.children.get(entry.key);
      if (child) this.requireOwners(child);
    }
  }

  /** A child cannot work without the runs that hold its session and its worktree. Throws if such a run is in quarantine. */
  private requireOwners({ plan: { reused, sharedWorktree } }: Child): void {
    for (const owner of [reused, sharedWorktree]) if (owner) this.get(owner.run);
  }

  private announce(run: Run, children: Child[]): void {
    this.emit("recorded", run, children);
    this.emit("changed", run, children);
  }
}

function replay([first, ...later]: Recorded[]): RunState {
  if (first?.entry.type !== "run.started") throw new Error("The run's first entry is not run.started.");

  const state = initialState(first.entry.spec, first.at);
  for (const record of later) reduceRun(state, record);
  return state;
}
