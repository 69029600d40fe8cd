import type { ApplyView } from "../../api/handoffs.ts";
import type { ClientApi } from "../../api/methods.ts";
import type { RunChange } from "../../api/runs.ts";
import type { Peer } from "../../platform/peer.ts";
import type { Child } from "../domain/state.ts";
import { sleep } from "../ports/clock.ts";
import type { Run } from "../state/run.ts";
import { childView, runHeader } from "../state/views.ts";
import type { Engine } from "./host-parts.ts";

const batchMs = 10;

/**
 * Sends a snapshot to one watcher, and then each change. Only one batch is in flight at a time, so a stalled watcher
 * costs a set of changed items and never a growing queue.
 */
export class Feed {
  private readonly engine: Engine;
  private readonly peer: Peer<ClientApi>;
  private readonly dirty = new Map<Run, Set<Child>>();
  /** For each run that the watcher knows, the number of log lines that it has been sent. */
  private readonly sent = new Map<string, number>();
  private readonly watched = new Set<Run>();
  private readonly dirtyApplies = new Map<string, ApplyView>();
  /** These lists are always sent whole. */
  private readonly dirtyLists = new Set<"leads" | "schedules">();
  private watchesAll = false;
  private watchesApplies = false;
  private flushing: Promise<void> = Promise.resolve();
  private isScheduled = false;

  constructor(peer: Peer<ClientApi>, engine: Engine) {
    const { runs, applies, leads, schedules } = engine;
    this.engine = engine;
    this.peer = peer;

    const onChanged = (run: Run, children: Child[]): void => {
      const enclosing = run.enclosing();
      if (!this.watchesAll && !enclosing.some((each) => this.watched.has(each))) return;

      // The usage of a nested run also counts for the runs that enclose it.
      for (const each of enclosing.toReversed())
        if (each === run || this.watchesAll || this.sent.has(each.id))
          this.mark(each, each === run ? children : []);
    };
    runs.on("changed", onChanged);

    const onApply = (apply: ApplyView): void => {
      if (this.watchesApplies) this.watchApplies([apply]);
    };
    applies.on("changed", onApply);

    const onLeads = (): void => this.markList("leads");
    const onSchedules = (): void => this.markList("schedules");
    leads.records.on("changed", onLeads);
    schedules.records.on("changed", onSchedules);

    void peer.closed.then(() => {
      leads.records.off("changed", onLeads);
      schedules.records.off("changed", onSchedules);
      runs.off("changed", onChanged);
      applies.off("changed", onApply);
    });
  }

  /** Sends these applies, and from then on each apply that changes. */
  watchApplies(applies: ApplyView[]): void {
    this.watchesApplies = true;
    for (const apply of applies) this.dirtyApplies.set(apply.id, apply);
    this.schedule();
  }

  /** Starts to watch these runs. Resolves once the watcher has received the snapshot. */
  async watch(runs: Run[], { andLater }: { andLater: boolean }): Promise<void> {
    this.watchesAll ||= andLater;
    this.markList("leads");
    this.markList("schedules");
    for (const run of runs) {
      if (!andLater) this.watched.add(run);
      this.sent.delete(run.id);
      this.mark(run, []);
    }
    await this.flushing;
  }

  private mark(run: Run, children: Child[]): void {
    const changed = this.dirty.get(run) ?? new Set();
    for (const child of children) changed.add(child);
    this.dirty.set(run, changed);
    this.schedule();
  }

  private markList(name: "leads" | "schedules"): void {
    if (!this.watchesAll) return;
    this.dirtyLists.add(name);
    this.schedule();
  }

  private schedule(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    // If a batch cannot be sent, disconnect the watcher. It gets a new snapshot when it reconnects.
    this.flushing = this.flushing.then(() => this.flush()).catch(() => this.peer.close());
  }

  private async flush(): Promise<void> {
    await sleep(this.engine.services.clock, batchMs, this.engine.services.closing);
    const runs = [...this.dirty].map(([run, children]) => this.changeOf(run, children));
    const applies = [...this.dirtyApplies.values()];
    const leads = this.dirtyLists.has("leads") ? this.engine.leads.list() : undefined;
    const schedules = this.dirtyLists.has("schedules") ? this.engine.schedules.list() : undefined;
    this.dirty.clear();
    this.dirtyLists.clear();
    this.dirtyApplies.clear();
    this.isScheduled = false;

    await this.peer.call("changed", { runs, applies, leads, schedules });
  }

  private changeOf(run: Run, changed: Set<Child>): RunChange {
    const { children, log } = run.state;
    const known = this.sent.get(run.id);
    this.sent.set(run.id, log.length);

    return {
      ...runHeader(run),
      children: [...(known === undefined ? children.values() : changed)].map((child) =>
        childView(run, child),
      ),
      log: { from: known ?? 0, lines: log.slice(known) },
    };
  }
}
