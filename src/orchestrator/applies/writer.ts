import { join } from "node:path";
import { type ApplyStep, isHiddenHandoff, isSetAside } from "../../api/handoffs.ts";
import { hasCode, LanesError, problemOf } from "../../base/errors.ts";
import { nameSome } from "../../base/text.ts";
import type { Environment } from "../../platform/environment.ts";
import { handoffStatus, hasMovedSince } from "../domain/worktree-state.ts";
import { readBranch } from "../git/base.ts";
import { Git } from "../git/git.ts";
import { namesBetween, overlay, unmarkedConflicts } from "../git/merge.ts";
import { textOf } from "../git/names.ts";
import { handoffAt } from "../handoffs/review.ts";
import type { Runs } from "../state/runs.ts";
import type { Services } from "../state/services.ts";
import { applyFolder } from "../storage/layout.ts";
import type { ApplyRecord } from "../storage/schemas/applies.ts";
import type { Apply } from "./apply.ts";
import { FileTransaction } from "./file-transaction.ts";
import {
  completes,
  filesExcept,
  mergeSelection,
  readCheckout,
  type Selection,
  stageMerge,
} from "./merging.ts";
import { stageUndo } from "./undo.ts";

export function selectionsOf(runs: Runs, steps: ApplyStep[]): Selection[] {
  return steps.map(({ revision, files, ...address }) => ({
    worktree: handoffAt(runs, address).worktree,
    revision,
    files,
  }));
}

export interface UndoRequest {
  id: string;
  /** The user has agreed to what a `confirmation_needed` error said. */
  force?: boolean;
  /** Leaves the last apply in the checkout, so that the next undo reverts the apply before it. */
  skip?: boolean;
  env?: Environment;
}

/** This is the only code that changes the user's checkout. It records each file transaction before performing it. */
export class CheckoutWriter {
  private readonly services: Services;
  private readonly runs: Runs;

  constructor(services: Services, runs: Runs) {
    this.services = services;
    this.runs = runs;
  }

  /** Merges the steps that have not been set aside into the checkout as it is now. */
  async apply(apply: Apply, env: Environment): Promise<void> {
    const { record } = apply;
    const git = this.gitOf(record, env);
    const steps = structuredClone(record.steps);
    const wanted = steps.filter((step) => !isSetAside(step));
    if (wanted.length === 0)
      throw new LanesError("nothing_to_apply", "No handoff passed, so nothing was applied.");

    const readAt = this.services.clock.now();
    const [from, branch, head] = await Promise.all([
      readCheckout(git, selectionsOf(this.runs, wanted)),
      readBranch(git),
      git.findCommit("HEAD"),
    ]);
    if (record.check !== undefined) this.checkIsStillWanted(record, branch);

    let to = from;
    const completed: number[] = [];
    for (const step of wanted) {
      to = await this.merge(git, step, { from, to, markers: record.markers });
      if (step.state === "conflict")
        return apply.commit({ type: "refused", error: problemOf(conflictError(step)), steps });
      if (await completes(git, selectionsOf(this.runs, [step])[0] as Selection))
        completed.push(steps.indexOf(step));
    }

    const staged = await stageMerge(git, this.folderOf(record), { from, to, readAt });
    apply.commit({ type: "staged", ...staged, steps, completed, branch, head });
    await this.write(apply, (transaction) => transaction.perform());
  }

  async undo(apply: Apply, { id, force, env }: UndoRequest): Promise<void> {
    const { record } = apply;
    const git = this.gitOf(record, env);
    if ((await readBranch(git)) !== record.branch) {
      const detached = `a detached HEAD${record.head ? ` at commit ${record.head.slice(0, 12)}` : ""}`;
      throw new LanesError(
        "conflict",
        `The last apply was made on ${record.branch ?? detached} in ${record.source}. Switch back to it, then undo again.`,
      );
    }

    const warning = !force && (this.sentBackWarning(record) ?? (await committedWarning(git, record)));
    if (warning) throw new LanesError("confirmation_needed", warning);

    await stageUndo(git, this.transactionOf(record, false), this.transactionOf(record, true), record.names);
    apply.commit({ type: "undoStaged", request: id });

    const failure = await this.write(apply, (transaction) => transaction.perform());
    if (failure) throw failure;
  }

  async resume(apply: Apply): Promise<void> {
    await this.write(apply, (transaction) => transaction.resume());
  }

  private sentBackWarning({ id, steps, files }: ApplyRecord): string | undefined {
    const moved = steps.find((step) => {
      const { worktree } = handoffAt(this.runs, step);
      // A finished move clears `applications`, so an apply that is still listed there came after the move.
      const isKnown = worktree.applications.some(({ apply }) => apply === id);
      return step.state === "passed" && hasMovedSince(worktree, isKnown ? Infinity : step.revision);
    });
    return (
      moved &&
      `${moved.title} has been sent back since the apply, and its new patch builds on what was applied to ${nameSome(moved.files ?? files)}. After an undo, only its revision ${moved.revision} would hold those changes.`
    );
  }

  /** Throws if the user changed branch, or discarded or sent back a handoff, while the train ran. */
  private checkIsStillWanted(record: ApplyRecord, branch: string | undefined): void {
    const refuse = (what: string): LanesError =>
      new LanesError(
        "checkout_changed",
        `Nothing was applied: ${what} while the train ran. Start the train again.`,
      );
    if (branch !== record.branch) throw refuse(`the checkout left ${record.branch ?? "its detached HEAD"}`);

    for (const step of record.steps.filter(({ state }) => state === "passed")) {
      const { child, worktree } = handoffAt(this.runs, step);
      const status = handoffStatus(child, worktree);
      if (isHiddenHandoff(status)) throw refuse(`${step.title} was ${status}`);
      if (hasMovedSince(worktree, step.revision) && worktree.changedAt > record.startedAt)
        throw refuse(`${step.title} was sent back`);
    }
  }

  /** Merges one step into the tree `to`, and records the outcome in the step. `from` is the checkout's tree. */
  private async merge(
    git: Git,
    step: ApplyStep,
    { from, to, markers }: { from: string; to: string; markers: boolean },
  ): Promise<string> {
    const [selection] = selectionsOf(this.runs, [step]) as [Selection];
    const merged = await mergeSelection(git, to, selection, markers);
    step.conflicts = merged.conflicts.map(textOf);

    if (merged.conflicts.length > 0 && !markers) {
      step.state = "conflict";
      step.isWithOthers = from !== to && (await mergeSelection(git, from, selection)).conflicts.length === 0;
      return to;
    }

    // A file that cannot hold markers stays as the user has it, and its change stays in the handoff.
    const unmarked = await unmarkedConflicts(git, to, merged);
    if (unmarked.length > 0) {
      step.files = await filesExcept(git, selection, unmarked);
      step.conflicts = merged.conflicts.filter((name) => !unmarked.includes(name)).map(textOf);
      step.reason = `${nameSome(unmarked.map(textOf))} cannot hold conflict markers, and stays in the handoff`;
    }

    step.state = "passed";
    return overlay(git, merged.tree, to, unmarked);
  }

  /** Runs the transaction, and returns the error if it was rolled back. Rejects only if it may be half done. */
  private async write(apply: Apply, make: (transaction: FileTransaction) => Promise<void>): Promise<unknown> {
    const { record } = apply;
    const isUndo = record.state === "undoing";
    try {
      await make(this.transactionOf(record, isUndo));
    } catch (error) {
      if (!hasCode(error, "write_failed")) throw error;
      apply.commit(isUndo ? { type: "undoFailed" } : { type: "refused", error: problemOf(error) });
      return error;
    }

    this.recordInHandoffs(record, isUndo);
    apply.commit({ type: "written" });
    return undefined;
  }

  private recordInHandoffs({ id: apply, steps, completed, names }: ApplyRecord, isUndo: boolean): void {
    for (const [index, { state, revision, files: some, ...address }] of steps.entries()) {
      const { run, worktree } = handoffAt(this.runs, address);
      const { key } = address;
      const files = completed.includes(index) ? undefined : some;
      const knows = worktree.applications.some((each) => each.apply === apply);
      // An apply that changed nothing is never undone. If it were recorded, it would outlast an undo of the original.
      const isRepeat =
        names.length === 0 &&
        worktree.applications.some(
          (each) =>
            each.revision === revision && (!each.files || files?.every((file) => each.files?.includes(file))),
        );

      if (isUndo && knows) run.record({ type: "handoff.unapplied", key, apply });
      if (!isUndo && !knows && !isRepeat && state === "passed")
        run.record({ type: "handoff.applied", key, apply, revision, files });
    }
  }

  private transactionOf(record: ApplyRecord, isUndo: boolean): FileTransaction {
    return new FileTransaction(
      record.source,
      join(this.folderOf(record), isUndo ? "undo" : ""),
      record.names,
    );
  }

  private folderOf({ id }: ApplyRecord): string {
    return applyFolder(this.services.project.store, id);
  }

  private gitOf({ source }: ApplyRecord, env: Environment | undefined): Git {
    return new Git({ cwd: source, env, signal: this.services.closing });
  }
}

async function committedWarning(
  git: Git,
  { head, names, startedAt }: ApplyRecord,
): Promise<string | undefined> {
  const now = await git.findCommit("HEAD");
  if (!now || now === head) return undefined;

  // A record from an earlier version of Pi Lanes has no `head`.
  const then =
    head ?? (await git.line("rev-list", "-1", `--before=@${Math.floor(startedAt / 1000)} +0000`, now));
  const isKnown = then !== "" && (await git.findCommit(then)) !== undefined;
  const changed = isKnown ? new Set(await namesBetween(git, then, now)) : undefined;
  const committed = names.filter((name) => changed?.has(name) ?? true).map(textOf);
  if (committed.length === 0) return undefined;
  return `You have committed ${nameSome(committed)} since the apply. An undo would revert that work in your working tree.`;
}

function conflictError({ title, conflicts, isWithOthers }: ApplyStep): LanesError {
  const [rival, next] = isWithOthers
    ? ["a handoff before it", "Apply the others first and then send this handoff back to its child"]
    : ["the checkout", "Send the conflict back to its child"];
  return new LanesError(
    "conflict",
    `Nothing was applied: ${title} conflicts with ${rival} in ${nameSome(conflicts)}. ${next}, or apply with conflict markers.`,
  );
}
