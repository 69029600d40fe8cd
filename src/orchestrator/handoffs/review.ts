import type { HostApi } from "../../protocol/api.ts";
import { LanesError, messageOf } from "../../protocol/errors.ts";
import type { ChangedFile, HandoffStatus } from "../../protocol/handoffs.ts";
import { limits } from "../../protocol/limits.ts";
import type { Services } from "../services.ts";
import type { Capture } from "../store/entries.ts";
import type { ChildAddress } from "../store/plans.ts";
import type { Handoff, Runs } from "../store/runs.ts";
import { handoffStatus, isAtWork } from "../store/worktree-state.ts";
import { changesBetween } from "../worktrees/changes.ts";
import { Git } from "../worktrees/git.ts";
import { keeperOf } from "../worktrees/keeper.ts";

// What the diff editor shows. It comes from the repository's objects, so it outlasts the worktree.

/** By the key of any child that works in the worktree, or else of its lane. */
export function handoffAt(runs: Runs, { run: id, key }: ChildAddress): Handoff {
  const run = runs.find(id);
  const ofLane = [...run.state.handoffs.values()].findLast(({ plan }) => plan.stage?.lane === key);
  const handoff = run.handoffOf(run.state.children.get(key) ?? ofLane ?? run.child(key));

  if (handoff) return handoff;
  throw new LanesError("refused", `"${key}" has no handoff: it did not run in a worktree.`);
}

/** The named handoffs of a run or, if none is named, those in one of the given states. */
export function handoffsIn(runs: Runs, id: string, keys: string[], states: HandoffStatus[]): Handoff[] {
  if (keys.length > 0) return [...new Set(keys)].map((key) => handoffAt(runs, { run: id, key }));

  const run = runs.find(id);
  const found = [...run.state.handoffs.values()].flatMap((child) => run.handoffOf(child) ?? []);
  return found.filter(({ child, worktree }) => states.includes(handoffStatus(child, worktree)));
}

/** What people call it. */
export function handoffName({ child, worktree }: Omit<Handoff, "run">): string {
  return worktree.lane ?? child.plan.key;
}

/** Never stands an empty or an older capture in for one that is not there. A child that never started has none. */
export function finishedCapture({ child, worktree }: Handoff): Capture | undefined {
  const key = handoffName({ child, worktree });
  if (isAtWork(child, worktree))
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
    `The handoff of "${handoffName({ child, worktree })}" was removed when lanes.retentionDays had passed. Run its task again.`,
  );
}

/** A child at work is read as it stands. So is a worktree that has been edited since, if `isFresh`. */
export async function treeOf(services: Services, handoff: Handoff, isFresh: boolean): Promise<string> {
  const { child, worktree } = handoff;
  const keeper = keeperOf(services, handoff);
  if (isAtWork(child, worktree)) return keeper.glance();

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
