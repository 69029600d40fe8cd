import { EventEmitter, once } from "node:events";
import { LanesError } from "../../protocol/errors.ts";
import type { ProviderWait, Usage } from "../../protocol/runs.ts";
import { sleptSince } from "../../protocol/sleep.ts";
import { nameSome } from "../../protocol/wording.ts";
import type { Entry, Recorded } from "./entries.ts";
import { checkRecords, fold, initialState } from "./fold.ts";
import type { Journal, Standing } from "./journal.ts";
import { RunLayout } from "./layout.ts";
import type { ChildAddress, RunSpec } from "./plans.ts";
import { ifReadable } from "./quarantine.ts";
import type { Child, RunState } from "./state.ts";
import { handoffStatus, type Worktree } from "./worktree-state.ts";

/** What is shown of a child at work but is not worth a journal entry. */
export interface Activity {
  tool?: string;
  usage?: Usage;
  needsAttention?: boolean;
  waiting?: ProviderWait;
}

/** A child, in the run where its work was done. */
export interface Placed {
  run: Run;
  child: Child;
}

/** A worktree, with the child that owns it. */
export interface Handoff extends Placed {
  worktree: Worktree;
}

export function addressOf({ run, child }: Placed): ChildAddress {
  return { run: run.id, key: child.plan.key };
}

/** Its owner, and then its guests. */
export function workersIn(handoff: Handoff): Placed[] {
  const guests = [...handoff.worktree.guests.values()];
  return [handoff, ...guests.flatMap(({ guest }) => ifReadable(() => handoff.run.runs.at(guest)) ?? [])];
}

/** The children of earlier runs whose unfinished conversation this child of a retry continues, the nearest first. */
export function earlierSelvesOf({ run, child: { plan } }: Placed): Placed[] {
  const { takesUp, continues } = plan;
  const earlier = takesUp && continues && ifReadable(() => run.runs.at(continues));
  return earlier ? [earlier, ...earlierSelvesOf(earlier)] : [];
}

/** A run's state, which changes only by way of the journal. */
export class Run {
  readonly id: string;
  readonly state: RunState;
  readonly layout: RunLayout;
  /** When the user last resumed it under this host. Only a root run has this. */
  resumedAt = 0;
  /** The environment for git commands that serve this run. Only a root run has one, and it is never stored. */
  gitEnvironment: NodeJS.ProcessEnv | undefined;
  readonly activity = new Map<Child, Activity>();
  /** What holds up the run but cannot be journalled, such as a full disk, by the part that met it. */
  readonly troubles = new Map<object, string>();
  /** All of its project's. */
  readonly runs: Runs;
  /** The child that started it, unless that child's run is in quarantine. */
  readonly parent: Placed | undefined;
  /** Keeps them in memory for as long as this one is. */
  private readonly nestedRuns = new Map<string, Run>();

  constructor(runs: Runs, id: string, state: RunState) {
    const { parent } = state.spec;
    this.runs = runs;
    this.parent = parent && ifReadable(() => runs.at(parent));
    this.id = id;
    this.state = state;
    this.layout = new RunLayout(runs.store, id);
  }

  /** Commits the entries together and then applies them. If it throws, nothing has changed. */
  record(...entries: Entry[]): void {
    this.runs.record([this, entries]);
  }

  /** Resolves once the entries have made the condition true. */
  async until(condition: () => boolean, signal: AbortSignal): Promise<void> {
    while (!condition()) await once(this.runs, "recorded", { signal });
  }

  note(notice: string): void {
    if (!this.state.notices.includes(notice)) this.record({ type: "run.noted", notice });
  }

  show(child: Child, activity: Activity): void {
    this.activity.set(child, { ...this.activity.get(child), ...activity });
    this.runs.emit("changed", this, [child]);
  }

  setTrouble(part: object, message: string | undefined): void {
    if (this.troubles.get(part) === message) return;
    if (message === undefined) this.troubles.delete(part);
    else this.troubles.set(part, message);
    this.runs.emit("changed", this, []);
  }

  child(key: string): Child {
    const child = this.state.children.get(key);
    if (child) return child;

    const keys = nameSome([...this.state.children.keys()]) || "none";
    throw new LanesError("not_found", `Run ${this.id} has no child "${key}". Its children: ${keys}.`);
  }

  /** Where the work of a child was done: here, or in the run that a retry took it from, if that can be read. */
  origin(key: string): Placed {
    const child = this.child(key);
    const earlier = child.plan.reused && this.runs.readable(child.plan.reused.run);
    return earlier ? earlier.origin(key) : { run: this, child };
  }

  /** Of the worktree that a child works in, whether or not that is its own. */
  handoffOf({ plan: { key, guestOf } }: Child): Handoff | undefined {
    const owner = guestOf ? ifReadable(() => this.runs.at(guestOf)) : { run: this, child: this.child(key) };
    return owner?.child.worktree && { ...owner, worktree: owner.child.worktree };
  }

  /** The runs that these children have started. */
  nested(children: Iterable<Child> = this.state.children.values()): Run[] {
    return [...children]
      .flatMap(({ delegations }) => delegations)
      .flatMap((id) => {
        const run = this.nestedRuns.get(id) ?? this.runs.readable(id);
        if (run) this.nestedRuns.set(id, run);
        return run ?? [];
      });
  }

  /** This run and those nested in it at any depth, each before its own. */
  family(): Run[] {
    return [this, ...this.nested().flatMap((run) => run.family())];
  }

  /** This run and those that it is nested in, the nearest first. */
  enclosing(): Run[] {
    return [this, ...(this.parent?.run.enclosing() ?? [])];
  }

  get root(): Run {
    return this.parent?.run.root ?? this;
  }

  /** The runs that this one retries, nearest first. */
  ancestors(): Run[] {
    const { retryOf } = this.state.spec;
    const parent = retryOf === undefined ? undefined : this.runs.readable(retryOf);
    return parent ? [parent, ...parent.ancestors()] : [];
  }

  /** The end of its line of retries. With none, this run. */
  latestRetry(): Run {
    const linked = this.runs.allReadable(this.runs.journal.idsLinkedTo(this.id));
    const retry = linked.find(({ state }) => state.spec.retryOf === this.id);
    return retry?.latestRetry() ?? this;
  }

  /** Marks the run as needing no recovery, until its next entry. */
  rest(): void {
    this.runs.journal.setStanding(this.id, standingAtRest(this.state));
  }
}

/** The project's runs. `recorded` follows a journal entry; `changed` follows anything that views show. */
export class Runs extends EventEmitter<Record<"recorded" | "changed", [run: Run, children: Child[]]>> {
  readonly store: string;
  readonly journal: Journal;
  /** Weak, so that a run is in memory at most once, and only while something uses it. */
  private readonly loaded = new Map<string, WeakRef<Run>>();
  private lookedAt = Date.now();

  constructor(store: string, journal: Journal) {
    super();
    this.setMaxListeners(0);
    this.store = store;
    this.journal = journal;
  }

  /** The time, once the runs at work have been told of any sleep before it. The host asks at every heartbeat. */
  now(): number {
    const idleMs = sleptSince(this.lookedAt);
    this.lookedAt = Date.now();

    const woken: Entry[] = [{ type: "run.recovered", isStale: false, idleMs }];
    if (idleMs > 0) this.record(...this.active().map((run): [Run, Entry[]] => [run, woken]));
    return Date.now();
  }

  /** Those that have work left, oldest first. */
  active(): Run[] {
    return this.allReadable(this.journal.idsWith("active"));
  }

  /** Commits entries of any number of runs together, and then applies them. */
  record(...batches: [Run, Entry[]][]): void {
    for (const { run, children } of this.commit(batches)) this.announce(run, children);
  }

  /** For an entry that gives its run nothing to do. A run that is at rest stays so, and gets no driver. */
  recordWithoutWaking(run: Run, entry: Entry): void {
    if (this.journal.isActive(run.id)) {
      run.record(entry);
      return;
    }

    const children = this.commit([[run, [entry]]]).flatMap((change) => change.children);
    run.rest();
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
    if (parent && link) this.announce(parent.run, fold(parent.run.state, link));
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

  at({ run, key }: ChildAddress): Placed {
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
      return { run, children: recordsOf(batch).flatMap((record) => fold(run.state, record)) };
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
      const reopens = entry.type === "child.briefed" || entry.type === "child.gated";
      const child = reopens && state.children.get(entry.key);
      if (child) this.requireOwners(child);
    }
  }

  /** A child cannot work without the runs that hold its session and its worktree. This throws if one is in quarantine. */
  private requireOwners({ plan: { reused, guestOf } }: Child): void {
    for (const owner of [reused, guestOf]) if (owner) this.get(owner.run);
  }

  private announce(run: Run, children: Child[]): void {
    this.emit("recorded", run, children);
    this.emit("changed", run, children);
  }
}

function replay([first, ...rest]: Recorded[]): RunState {
  if (first?.entry.type !== "run.started") throw new Error("The run has no start.");

  const state = initialState(first.entry.spec, first.at);
  for (const record of rest) fold(state, record);
  return state;
}

function standingAtRest({ children }: RunState): Standing {
  const standings = [...children.values()].map(({ worktree, phase }): Standing => {
    if (!worktree || worktree.isExpired) return "closed";
    const waits =
      worktree.phase.state !== "absent" ||
      ["ready", "attention"].includes(handoffStatus({ phase }, worktree));
    return waits ? "undecided" : "retained";
  });
  return (["undecided", "retained"] as const).find((standing) => standings.includes(standing)) ?? "closed";
}
