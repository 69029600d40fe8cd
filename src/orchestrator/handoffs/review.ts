import type { HostApi } from "../../protocol/api.ts";
import { LanesError, messageOf } from "../../protocol/errors.ts";
import type { ChangedFile, HandoffStatus } from "../../protocol/handoffs.ts";
import { limits } from "../../protocol/limits.ts";
import type { Services } from "../services.ts";
import type { Capture } from "../store/entries.ts";
import type { Run, Runs } from "../store/runs.ts";
import type { Child } from "../store/state.ts";
import { handoffStatus, type Worktree, worktreeOf } from "../store/worktree-state.ts";
import { changesBetween } from "../worktrees/changes.ts";
import { Git } from "../worktrees/git.ts";
import { keeperOf } from "../worktrees/keeper.ts";

// What the diff editor shows. It comes from the repository's objects, so it outlasts the worktree.

/** A child that has a worktree, in the run where its work was done. */
export interface Handoff {
  run: Run;
  child: Child;
  worktree: Worktree;
}

export function handoffAt(runs: Runs, address: { run: string; key: string }): Handoff {
  const { run, child } = runs.find(address.run).origin(address.key);
  return { run, child, worktree: worktreeOf(child) };
}

/** The named handoffs of a run or, if none is named, those in one of the given states. */
export function handoffsIn(runs: Runs, id: string, keys: string[], states: HandoffStatus[]): Handoff[] {
  if (keys.length > 0) return [...new Set(keys)].map((key) => handoffAt(runs, { run: id, key }));

  const run = runs.find(id);
  const found = [...run.state.children.keys()].flatMap((key) => {
    const { worktree } = run.origin(key).child;
    return worktree ? [handoffAt(runs, { run: run.id, key })] : [];
  });
  return found.filter(({ child, worktree }) => states.includes(handoffStatus(child, worktree)));
}

/** Never stands an empty or an older capture in for one that is not there. A child that never started has none. */
export function finishedCapture({ child, worktree }: Handoff): Capture | undefined {
  const { key } = child.plan;
  if (child.phase.state !== "settled")
    throw new LanesError(
      "refused",
      `"${key}" is still at work, and has no patch yet. Wait for it, or stop it.`,
    );
  if (worktree.captureFailure) throw new LanesError("git_failed", worktree.captureFailure);

  checkRetained({ child, worktree });
  return worktree.captures.at(-1);
}

export function checkRetained({ child, worktree }: Omit<Handoff, "run">): void {
  if (!worktree.isExpired) return;
  throw new LanesError(
    "refused",
    `The handoff of "${child.plan.key}" was removed when lanes.retentionDays had passed. Run its task again.`,
  );
}

/** A child at work is read as it stands. So is a worktree that has been edited since, if `isFresh`. */
export async function treeOf(services: Services, handoff: Handoff, isFresh: boolean): Promise<string> {
  const { run, child, worktree } = handoff;
  const keeper = keeperOf(services, run, child);
  if (child.phase.state !== "settled") return keeper.glance();

  // The review then shows the last capture, or says why there is none.
  if (isFresh) await keeper.refresh().catch((error: unknown) => services.log(messageOf(error)));
  return finishedCapture(handoff)?.tree ?? worktree.base;
}

export async function handoffFiles(
  services: Services,
  runs: Runs,
  { against, isFresh, ...address }: HostApi["handoff.files"]["params"],
): Promise<ChangedFile[]> {
  const handoff = handoffAt(runs, address);
  const { source, base, sentBackAt } = handoff.worktree;
  const tree = await treeOf(services, handoff, isFresh);

  const before =
    typeof against === "object"
      ? await treeOf(services, handoffAt(runs, against), isFresh)
      : (against === "lastReview" && sentBackAt) || base;
  return changesBetween(new Git({ cwd: source }), before, tree);
}

export async function objectSize({ worktree }: Handoff, object: string): Promise<number> {
  return Number(await new Git({ cwd: worktree.source }).line("cat-file", "-s", object));
}

export async function readObject(handoff: Handoff, object: string): Promise<Buffer> {
  if ((await objectSize(handoff, object)) > limits.viewedFileBytes) {
    throw new LanesError("limit", "This file is over 50 MiB, too large to show. The patch holds all of it.");
  }
  return new Git({ cwd: handoff.worktree.source }).bytes("cat-file", "blob", object);
}
