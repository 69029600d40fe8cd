import { once } from "node:events";
import type { ProviderWait, Usage } from "../../api/runs.ts";
import { LanesError } from "../../base/errors.ts";
import type { Json } from "../../base/json.ts";
import { nameSome } from "../../base/text.ts";
import type { Child, RunState } from "../domain/state.ts";
import { handoffStatus, type Worktree } from "../domain/worktree-state.ts";
import type { RetentionState } from "../storage/journal.ts";
import { RunLayout } from "../storage/layout.ts";
import { ifReadable } from "../storage/quarantine.ts";
import type { Entry } from "../storage/schemas/entries.ts";
import type { ChildAddress } from "../storage/schemas/plans.ts";
import type { Runs } from "./runs.ts";

/** Facts about a running child that are shown to clients but not stored in the journal. */
interface Activity {
  tool?: string;
  usage?: Usage;
  needsAttention?: boolean;
  waiting?: ProviderWait;
}

/** A child, in the run where its work was done. */
export interface RunChild {
  run: Run;
  child: Child;
}

/** A worktree, with the child that owns it. */
export interface Handoff extends RunChild {
  worktree: Worktree;
}

export function addressOf({ run, child }: RunChild): ChildAddress {
  return { run: run.id, key: child.plan.key };
}

/** Returns the worktree's owner, and then the children that have leased it. */
export function workersIn(handoff: Handoff): RunChild[] {
  const leases = [...handoff.worktree.leases.values()];
  return [handoff, ...leases.flatMap(({ holder }) => ifReadable(() => handoff.run.others.at(holder)) ?? [])];
}

/** Returns the children of earlier runs whose unfinished conversation this child continues, the nearest first. */
export function predecessorsOf({ run, child: { plan } }: RunChild): RunChild[] {
  const { takesOver, continues } = plan;
  const earlier = takesOver && continues && ifReadable(() => run.others.at(continues));
  return earlier ? [earlier, ...predecessorsOf(earlier)] : [];
}

/** A run and its state, which changes only through the journal. */
export class Run {
  readonly id: string;
  readonly state: RunState;
  readonly layout: RunLayout;
  /** When the user last resumed the run under this host. Only a root run has this. */
  resumedAt = 0;
  /** The environment for git commands that serve this run. Only a root run has one, and it is never stored. */
  gitEnvironment: NodeJS.ProcessEnv | undefined;
  readonly activity = new Map<Child, Activity>();
  /** Errors that block the run and cannot be recorded, such as a full disk, by the component that hit them. */
  readonly blockingErrors = new Map<object, string>();
  /** Finds the project's other runs. */
  readonly others: Pick<Runs, "at" | "find" | "get" | "has">;
  private readonly runs: Runs;
  /** The child that started this run, unless that child's run is in quarantine. */
  readonly parent: RunChild | undefined;
  /** Keeps the nested runs in memory for as long as this run is. */
  private readonly nestedRuns = new Map<string, Run>();

  constructor(runs: Runs, id: string, state: RunState) {
    const { parent } = state.spec;
    this.runs = runs;
    this.others = runs;
    this.parent = parent && ifReadable(() => runs.at(parent));
    this.id = id;
    this.state = state;
    this.layout = new RunLayout(runs.store, id);
  }

  /** Commits the entries together and then applies them. If it throws, nothing has changed. */
  record(...entries: Entry[]): void {
    this.runs.record([this, entries]);
  }

  /** Commits entries of several runs together. */
  recordAll(...batches: [Run, Entry[]][]): void {
    this.runs.record(...batches);
  }

  /** Records an entry that gives the run nothing to do. A run that is idle stays so, and gets no controller. */
  recordWithoutWaking(entry: Entry): void {
    this.runs.recordWithoutWaking(this, entry);
  }

  /** Returns the time, after the active runs have been told about any sleep of the machine. */
  now(): number {
    return this.runs.now();
  }

  missionState(): Map<string, Json> {
    return this.runs.journal.missionState(this.state.spec.mission?.id ?? "");
  }

  filesOfApply(id: string): string[] {
    return this.runs.journal.apply(id)?.files ?? [];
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

  setBlockingError(part: object, message: string | undefined): void {
    if (this.blockingErrors.get(part) === message) return;
    if (message === undefined) this.blockingErrors.delete(part);
    else this.blockingErrors.set(part, message);
    this.runs.emit("changed", this, []);
  }

  child(key: string): Child {
    const child = this.state.children.get(key);
    if (child) return child;

    const keys = nameSome([...this.state.children.keys()]) || "none";
    throw new LanesError("not_found", `Run ${this.id} has no child "${key}". Its children: ${keys}.`);
  }

  /** Returns where a child's work was done: here, or in the run that a retry reused it from, if that run can be read. */
  origin(key: string): RunChild {
    const child = this.child(key);
    const earlier = child.plan.reused && this.runs.readable(child.plan.reused.run);
    return earlier ? earlier.origin(key) : { run: this, child };
  }

  /** Returns the handoff of the worktree that a child works in, which another child may own. */
  handoffOf({ plan: { key, sharedWorktree } }: Child): Handoff | undefined {
    const owner = sharedWorktree
      ? ifReadable(() => this.runs.at(sharedWorktree))
      : { run: this, child: this.child(key) };
    return owner?.child.worktree && { ...owner, worktree: owner.child.worktree };
  }

  /** Returns the handoff of each worktree that this run's children have worked in. */
  handoffs(): Handoff[] {
    return [...this.state.handoffs.values()].flatMap((child) => this.handoffOf(child) ?? []);
  }

  /** Returns the runs that these children have started. */
  nested(children: Iterable<Child> = this.state.children.values()): Run[] {
    return [...children]
      .flatMap(({ delegations }) => delegations)
      .flatMap((id) => {
        const run = this.nestedRuns.get(id) ?? this.runs.readable(id);
        if (run) this.nestedRuns.set(id, run);
        return run ?? [];
      });
  }

  /** Returns this run and the runs nested in it at any depth, each parent before its nested runs. */
  family(): Run[] {
    return [this, ...this.nested().flatMap((run) => run.family())];
  }

  familyChildren(): RunChild[] {
    return this.family().flatMap((run) => [...run.state.children.values()].map((child) => ({ run, child })));
  }

  /** Returns this run and the runs that it is nested in, the nearest first. */
  enclosing(): Run[] {
    return [this, ...(this.parent?.run.enclosing() ?? [])];
  }

  get root(): Run {
    return this.parent?.run.root ?? this;
  }

  /** Returns the runs that this run retries, the nearest first. */
  ancestors(): Run[] {
    const { retryOf } = this.state.spec;
    const parent = retryOf === undefined ? undefined : this.runs.readable(retryOf);
    return parent ? [parent, ...parent.ancestors()] : [];
  }

  /** Returns the last run in this run's chain of retries, or this run if it was never retried. */
  latestRetry(): Run {
    const linked = this.runs.allReadable(this.runs.journal.idsLinkedTo(this.id));
    const retry = linked.find(({ state }) => state.spec.retryOf === this.id);
    return retry?.latestRetry() ?? this;
  }

  /** Marks the run as needing no recovery, until its next entry. */
  markIdle(): void {
    this.runs.journal.setRetentionState(this.id, retentionStateWhenIdle(this.state));
  }
}

function retentionStateWhenIdle({ children }: RunState): RetentionState {
  const states = [...children.values()].map(({ worktree, phase }): RetentionState => {
    if (!worktree || worktree.isExpired) return "closed";
    const waits =
      worktree.phase.state !== "absent" ||
      ["ready", "attention"].includes(handoffStatus({ phase }, worktree));
    return waits ? "undecided" : "retained";
  });
  return (["undecided", "retained"] as const).find((retention) => states.includes(retention)) ?? "closed";
}
