import { join } from "node:path";
import { hasCode, LanesError, problemOf } from "../../protocol/errors.ts";
import { type ApplyStep, isSetAside } from "../../protocol/handoffs.ts";
import { nameSome } from "../../protocol/wording.ts";
import { handoffAt } from "../handoffs/review.ts";
import type { Services } from "../services.ts";
import type { ApplyRecord } from "../store/entries.ts";
import { applyFolder } from "../store/layout.ts";
import type { Runs } from "../store/runs.ts";
import { handoffStatus, type Worktree } from "../store/worktree-state.ts";
import { branchOf } from "../worktrees/base.ts";
import { Git } from "../worktrees/git.ts";
import { overlay, unmarkedConflicts } from "../worktrees/merge.ts";
import { textOf } from "../worktrees/names.ts";
import { completes, filesBut, mergePortion, type Portion, readCheckout, stageMerge } from "./merging.ts";
import { Swap } from "./swap.ts";
import { stageUndo } from "./undo.ts";

export function portionsOf(runs: Runs, steps: ApplyStep[]): Portion[] {
  return steps.map(({ revision, files, ...address }) => ({
    worktree: handoffAt(runs, address).worktree,
    revision,
    files,
  }));
}

/** The only code that changes a person's checkout. It records each swap before it makes it. */
export class Writer {
  private readonly services: Services;
  private readonly runs: Runs;
  private readonly save: (record: ApplyRecord) => void;

  constructor(services: Services, runs: Runs, save: Writer["save"]) {
    this.services = services;
    this.runs = runs;
    this.save = save;
  }

  /** Merges the steps that have not been set aside into the checkout as it is now. */
  async apply(record: ApplyRecord): Promise<void> {
    const git = this.gitOf(record);
    const steps = record.steps.filter((step) => !isSetAside(step));
    if (steps.length === 0) throw new LanesError("refused", "No handoff passed, so nothing was applied.");

    const readAt = Date.now();
    const [from, branch] = await Promise.all([
      readCheckout(git, portionsOf(this.runs, steps)),
      branchOf(git),
    ]);
    if (record.train) this.checkIsStillWanted(record, branch);
    record.branch = branch;

    let to = from;
    for (const step of steps) to = await this.merge(git, record, step, { from, to });

    const staged = await stageMerge(git, this.folderOf(record), { from, to, readAt });
    this.advance(record, { state: "writing", ...staged });
    await this.write(record, (swap) => swap.perform());
  }

  async undo(record: ApplyRecord, request: string): Promise<void> {
    const git = this.gitOf(record);
    if ((await branchOf(git)) !== record.branch) {
      throw new LanesError(
        "refused",
        `The last apply was made on ${record.branch ?? "a detached HEAD"} in ${record.source}. Go back there to undo it.`,
      );
    }

    const moved = record.steps.find(
      (step) => step.state === "passed" && hasMovedSince(handoffAt(this.runs, step).worktree, step),
    );
    if (moved) {
      throw new LanesError(
        "refused",
        `Cannot undo: ${moved.title} has been sent back since, and no longer holds what was applied of it. Revert those files with git.`,
      );
    }

    await stageUndo(git, this.swapOf(record, "writing"), this.swapOf(record, "undoing"), record.names);
    this.advance(record, { state: "undoing", undoneBy: request });

    const failure = await this.write(record, (swap) => swap.perform());
    if (failure) throw failure;
  }

  async resume(record: ApplyRecord): Promise<void> {
    await this.write(record, (swap) => swap.resume());
  }

  /** The person may have gone on to other things while the train ran. */
  private checkIsStillWanted(record: ApplyRecord, branch: string | undefined): void {
    const refuse = (what: string): LanesError =>
      new LanesError("refused", `Nothing was applied: ${what} while the train ran. Start it again.`);
    if (branch !== record.branch) throw refuse(`the checkout left ${record.branch ?? "its detached HEAD"}`);

    for (const step of record.steps.filter(({ state }) => state === "passed")) {
      const { child, worktree } = handoffAt(this.runs, step);
      if (handoffStatus(child, worktree) === "discarded") throw refuse(`${step.title} was discarded`);
      if (hasMovedSince(worktree, step)) throw refuse(`${step.title} was sent back`);
    }
  }

  /** Gives the tree with one more step in it. `from` is the checkout, and `to` has the steps so far. */
  private async merge(
    git: Git,
    record: ApplyRecord,
    step: ApplyStep,
    { from, to }: { from: string; to: string },
  ): Promise<string> {
    const [portion] = portionsOf(this.runs, [step]) as [Portion];
    const merged = await mergePortion(git, to, portion, record.markers);
    step.conflicts = merged.conflicts.map(textOf);

    if (merged.conflicts.length > 0 && !record.markers) {
      step.state = "conflict";
      step.isWithOthers = from !== to && (await mergePortion(git, from, portion)).conflicts.length === 0;
      throw conflictError(step);
    }

    // What cannot carry markers stays as the person has it, and stays in the handoff.
    const unmarked = await unmarkedConflicts(git, to, merged);
    if (unmarked.length > 0) {
      step.files = await filesBut(git, portion, unmarked);
      step.conflicts = merged.conflicts.filter((name) => !unmarked.includes(name)).map(textOf);
      step.reason = `${nameSome(unmarked.map(textOf))} cannot carry markers, and stays in the handoff`;
    }

    step.state = "passed";
    if (await completes(git, { ...portion, files: step.files }))
      record.completed.push(record.steps.indexOf(step));
    return overlay(git, merged.tree, to, unmarked);
  }

  /** Gives the reason if the swap was taken back. Rejects only if it may be half made. */
  private async write(record: ApplyRecord, make: (swap: Swap) => Promise<void>): Promise<unknown> {
    const isUndo = record.state === "undoing";
    try {
      await make(this.swapOf(record, record.state));
    } catch (error) {
      if (!hasCode(error, "refused")) throw error;
      this.advance(record, isUndo ? { state: "applied" } : { state: "refused", error: problemOf(error) });
      return error;
    }

    this.tellHandoffs(record, isUndo);
    this.advance(record, { state: isUndo ? "undone" : "applied" });
    return undefined;
  }

  private tellHandoffs({ id: apply, steps, completed }: ApplyRecord, isUndo: boolean): void {
    for (const [index, { state, revision, files, ...address }] of steps.entries()) {
      const { run, worktree } = handoffAt(this.runs, address);
      const { key } = address;
      const knows = worktree.applications.some((each) => each.apply === apply);

      if (isUndo && knows) run.record({ type: "handoff.unapplied", key, apply });
      if (!isUndo && !knows && state === "passed")
        run.record({
          type: "handoff.applied",
          key,
          apply,
          revision,
          files: completed.includes(index) ? undefined : files,
        });
    }
  }

  /** If it throws, the record is as it was. */
  private advance(record: ApplyRecord, change: Partial<ApplyRecord>): void {
    this.save({ ...record, ...change });
    Object.assign(record, change);
  }

  private swapOf(record: ApplyRecord, state: ApplyRecord["state"]): Swap {
    return new Swap(
      record.source,
      join(this.folderOf(record), state === "undoing" ? "undo" : ""),
      record.names,
    );
  }

  private folderOf({ id }: ApplyRecord): string {
    return applyFolder(this.services.project.store, id);
  }

  private gitOf({ source }: ApplyRecord): Git {
    return new Git({ cwd: source, signal: this.services.closing });
  }
}

function hasMovedSince({ captures, base, onto }: Worktree, { revision }: ApplyStep): boolean {
  return captures[revision - 1]?.base !== (onto ?? base);
}

function conflictError({ title, conflicts, isWithOthers }: ApplyStep): LanesError {
  const [rival, next] = isWithOthers
    ? ["a handoff before it", "Apply the others first and then send it back to its child"]
    : ["the checkout", "Send the conflict back to its child"];
  return new LanesError(
    "conflict",
    `Nothing was applied: ${title} conflicts with ${rival} in ${nameSome(conflicts)}. ${next}, or apply with conflict markers.`,
  );
}
