import { EventEmitter } from "node:events";
import { sleptSince } from "../../base/awake-time.ts";
import { LanesError } from "../../base/errors.ts";
import { checkRecords, initialState, reduceRun } from "../domain/run-reducer.ts";
import type { Child, RunState } from "../domain/state.ts";
import type { Clock } from "../ports/clock.ts";
import type { Journal } from "../storage/journal.ts";
import { ifReadable } from "../storage/quarantine.ts";
import type { Entry, Recorded } from "../storage/schemas/entries.ts";
import type { ChildAddress, RunSpec } from "../storage/schemas/plans.ts";
import type { RunChild } from "./run.ts";
import { Run } from "./run.ts";

/** The project's runs. `recorded` follows a journal entry; `changed` follows anything that views show. */
export class Runs extends EventEmitter<Record<"recorded" | "changed", [run: Run, children: Child[]]>> {
  readonly store: string;
  readonly journal: Journal;
  /** Weak, so that a run is in memory at most once, and only while something uses it. */
  private readonly loaded = new Map<string, WeakRef<Run>>();
  private readonly clock: Clock;
  private lookedAt: number;

  constructor(store: string, journal: Journal, clock: Clock) {
    super();
    this.setMaxListeners(0);
    this.store = store;
    this.journal = journal;
    this.clock = clock;
    this.lookedAt = clock.now();
  }

  /** The time, once the runs at work have been told of any sleep before it. The host asks at every heartbeat. */
  now(): number {
    const idleMs = sleptSince(this.lookedAt, this.clock.now());
    this.lookedAt = this.clock.now();

    const woken: Entry[] = [{ type: "run.recovered", isStale: false, idleMs }];
    if (idleMs > 0) this.record(...this.active().map((run): [Run, Entry[]] => [run, woken]));
    return this.clock.now();
  }

  /** Those that have work left, oldest first. */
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

  /** A run that is in quarantine does not count. */
  has(id: string): boolean {
    return this.exists(id) && this.readable(id) !== undefined;
  }

  /** By a whole id, as the journal gives them. Throws `record_damaged` for a run that is in quarantine. */
  get(id: string): Run {
    return this.loaded.get(id)?.deref() ?? this.load(id);
  }

  /** Like `get`, for a caller that can do without a run that is in quarantine. */
  readable(id: string): Run | undefined {
    return ifReadable(() => this.get(id));
  }

  allReadable(ids: string[]): Run[] {
    return ids.flatMap((id) => this.readable(id) ?? []);
  }

  at({ run, key }: ChildAddress): RunChild {
    return this.get(run).origin(key);
  }

  /** By what a person typed: an id, or its start. */
  find(prefix: string): Run {
    const [id, other] = this.journal.idsStartingWith(prefix);
    if (id && !other) return this.get(id);

    const cause = id ? `More than one run starts with "${prefix}"` : `This project has no run "${prefix}"`;
    throw new LanesError("not_found", `${cause}. "pi-lanes status" lists its runs.`);
  }

  /** The newest runs, and all that are at work or wait for a decision, with their families. Newest first. */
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
    const recordsOf = ([{ id }, entries]: [Run, Entry[]]): Recorded[] =>
      entries.map((entry) => ({ run: id, at, entry }));
    const filled = batches.filter(([, entries]) => entries.length > 0);
    for (const batch of filled) this.check(batch[0], recordsOf(batch));
    if (filled.length > 0) this.journal.append(filled.flatMap(recordsOf));

    return filled.map((batch) => {
      const [run] = batch;
      return { run, children: recordsOf(batch).flatMap((record) => reduceRun(run.state, record)) };
    });
  }

  private exists(id: string): boolean {
    return this.journal.idsStartingWith(id).includes(id);
  }

  private load(id: string): Run {
    return this.journal.read(id, (records) => {
      const run = new Run(this, id, replay(records));
      // The runs that it needs may link back to it.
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

  /** Throws before anything is committed that the run could not go on from. */
  private check({ state }: Run, records: Recorded[]): void {
    checkRecords(state, records);
    for (const { entry } of records) {
      const reopens = entry.type === "child.prompted" || entry.type === "child.gated";
      const child = reopens && state.children.get(entry.key);
      if (child) this.requireOwners(child);
    }
  }

  /** A child cannot work without the runs that hold its session and its worktree. This throws if one is in quarantine. */
  private requireOwners({ plan: { reused, sharedWorktree } }: Child): void {
    for (const owner of [reused, sharedWorktree]) if (owner) this.get(owner.run);
  }

  private announce(run: Run, children: Child[]): void {
    this.emit("recorded", run, children);
    this.emit("changed", run, children);
  }
}

function replay([first, ...markIdle]: Recorded[]): RunState {
  if (first?.entry.type !== "run.started") throw new Error("The run has no start.");

  const state = initialState(first.entry.spec, first.at);
  for (const record of markIdle) reduceRun(state, record);
  return state;
}
