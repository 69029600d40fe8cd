import { join } from "node:path";
import { hasCode, LanesError, problemOf } from "../../protocol/errors.ts";
import { type ApplyStep, isSetAside } from "../../protocol/handoffs.ts";
import { nameSome } from "../../protocol/wording.ts";
import { handoffAt } from "../handoffs/review.ts";
import type { Services } from "../services.ts";
import type { ApplyRecord } from "../store/entries.ts";
import { applyFolder } from "../store/layout.ts";
import type { Runs } from "../store/runs.ts";
import { Git } from "../worktrees/git.ts";
import { textOf } from "../worktrees/names.ts";
import { completes, mergePortion, type Portion, readCheckout, stageMerge } from "./merging.ts";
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
    const portions = portionsOf(this.runs, steps);
    if (steps.length === 0) throw new LanesError("refused", "No handoff passed, so nothing was applied.");

    const readAt = Date.now();
    const [from, branch] = await Promise.all([
      readCheckout(git, portions),
      git.line("branch", "--show-current"),
    ]);
    record.branch = branch || undefined;

    let to = from;
    for (const [index, step] of steps.entries()) {
      const portion = portions[index] as Portion;
      const { tree, conflicts } = await mergePortion(git, to, portion, record.markers);
      const isRefused = conflicts.length > 0 && !record.markers;
      Object.assign(step, { conflicts: conflicts.map(textOf), state: isRefused ? "conflict" : "passed" });
      if (isRefused) throw conflictError(step, record);

      to = tree;
      if (await completes(git, portion)) record.completed.push(record.steps.indexOf(step));
    }

    const staged = await stageMerge(git, this.folderOf(record), { from, to, readAt });
    this.advance(record, { state: "writing", ...staged });
    await this.write(record, (swap) => swap.perform());
  }

  async undo(record: ApplyRecord, request: string): Promise<void> {
    const git = this.gitOf(record);
    const branch = (await git.line("branch", "--show-current")) || undefined;
    if (branch !== record.branch) {
      throw new LanesError(
        "refused",
        `The last apply was made on ${record.branch ?? "a detached HEAD"} in ${record.source}. Go back there to undo it.`,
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

function conflictError({ title, conflicts }: ApplyStep, { steps }: ApplyRecord): LanesError {
  const others = steps.length > 1 ? ", or with a handoff before it," : "";
  return new LanesError(
    "conflict",
    `Nothing was applied: ${title} conflicts with the checkout${others} in ${nameSome(conflicts)}. Apply it with conflict markers, or send the conflict back to its child.`,
  );
}
