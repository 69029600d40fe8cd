import { mkdir } from "node:fs/promises";
import { scopeOf } from "../../config/settings.ts";
import { guestName } from "../domain/worktree-state.ts";
import { exportManifest } from "../state/exports.ts";
import { addressOf, type Handoff, type Run } from "../state/run.ts";
import type { Entry, Visit } from "../storage/schemas/entries.ts";
import { keeperOf, type WorktreeKeeper } from "../worktrees/manager.ts";
import type { Charge } from "./context.ts";

/** A child's use of a worktree. If that is another child's, the owner's run is told of each coming and going. */
export class Tenancy {
  private readonly charge: Charge;
  private readonly handoff: Handoff;
  private readonly keeper: WorktreeKeeper;

  constructor(charge: Charge, handoff: Handoff) {
    this.charge = charge;
    this.handoff = handoff;
    this.keeper = keeperOf(charge.services, handoff);
  }

  get revision(): number {
    return this.handoff.worktree.captures.length;
  }

  /** What there is to record, and in which run, for the child's visit to stand so. */
  entriesFor(visit: Visit): [Run, Entry[]] {
    const { run, child, worktree } = this.handoff;
    const guest = addressOf(this.charge);
    const isNews = child !== this.charge.child && worktree.guests.get(guestName(guest))?.visit !== visit;
    return [run, isNews ? [{ type: "worktree.visited", key: child.plan.key, guest, visit }] : []];
  }

  enter(): void {
    this.charge.run.recordAll(this.entriesFor("working"));
  }

  async prepare(signal: AbortSignal): Promise<void> {
    const { services, run, child, environment } = this.charge;
    const isTakingUp = child.plan.takesUp && child.attempts.length === 0;
    await this.keeper.prepare(
      () => environment.get(),
      signal,
      isTakingUp ? scopeOf(services.project, run.state.spec) : undefined,
    );
    await mkdir(child.plan.cwd, { recursive: true });
  }

  async capture(): Promise<void> {
    await this.keeper.capture(addressOf(this.charge));
    await exportManifest(this.charge.run);
  }

  /** Nothing of the child may be running. The last to leave finds the worktree free to go. */
  async leave(): Promise<void> {
    this.charge.run.recordAll(this.entriesFor("gone"));
    await this.keeper.release();
  }
}
