import { mkdir } from "node:fs/promises";
import { scopeOf } from "../../config/settings.ts";
import { leaseKey } from "../domain/worktree-state.ts";
import { exportManifest } from "../state/exports.ts";
import { addressOf, type Handoff, type Run } from "../state/run.ts";
import type { Entry, LeaseState } from "../storage/schemas/entries.ts";
import { managerOf, type WorktreeManager } from "../worktrees/manager.ts";
import type { ChildContext } from "./context.ts";

/** A child's use of a worktree. If another child owns the worktree, the lease is recorded in the owner's run. */
export class WorktreeLease {
  private readonly context: ChildContext;
  private readonly handoff: Handoff;
  private readonly manager: WorktreeManager;

  constructor(context: ChildContext, handoff: Handoff) {
    this.context = context;
    this.handoff = handoff;
    this.manager = managerOf(context.services, handoff);
  }

  get revision(): number {
    return this.handoff.worktree.captures.length;
  }

  /** Returns the entries that bring the lease to this state, and the run in which to record them. */
  entriesFor(state: LeaseState): [Run, Entry[]] {
    const { run, child, worktree } = this.handoff;
    const holder = addressOf(this.context);
    const isNew = child !== this.context.child && worktree.leases.get(leaseKey(holder))?.state !== state;
    return [run, isNew ? [{ type: "worktree.leased", key: child.plan.key, holder, state }] : []];
  }

  enter(): void {
    this.context.run.recordAll(this.entriesFor("working"));
  }

  async prepare(signal: AbortSignal): Promise<void> {
    const { services, run, child, environment } = this.context;
    const isTakingOver = child.plan.takesOver && child.attempts.length === 0;
    await this.manager.prepare(
      () => environment.get(),
      signal,
      isTakingOver ? scopeOf(services.project, run.state.spec) : undefined,
    );
    await mkdir(child.plan.cwd, { recursive: true });
  }

  async capture(): Promise<void> {
    await this.manager.capture(addressOf(this.context));
    await exportManifest(this.context.run);
  }

  /** Ends the lease. The child's processes must have ended. The worktree can be removed once it has no holder. */
  async leave(): Promise<void> {
    this.context.run.recordAll(this.entriesFor("gone"));
    await this.manager.release();
  }
}
