import { existsSync } from "node:fs";
import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import type { CleanReport } from "../../api/handoffs.ts";
import { ifMissing, messageOf } from "../../base/errors.ts";
import { type Child, currentAttempt } from "../domain/state.ts";
import { handoffStatus, isDecided, isRunning, type Worktree } from "../domain/worktree-state.ts";
import { Git } from "../git/git.ts";
import { deleteRefs } from "../git/repository.ts";
import { timeoutSignal } from "../ports/clock.ts";
import { exportManifest, exportStatus } from "../state/exports.ts";
import { type Handoff, type Run, type RunChild, workersIn } from "../state/run.ts";
import type { Runs } from "../state/runs.ts";
import type { Services } from "../state/services.ts";
import { worktreesFolder } from "../storage/layout.ts";
import { managerOf } from "../worktrees/manager.ts";

const cleanupWithinMs = 10_000;

/** Removes the worktrees that are no longer needed and whose work is saved. Reports why each other one stays. */
export async function releaseWorktrees(
  services: Services,
  handoffs: Handoff[],
): Promise<Omit<CleanReport, "expired">> {
  const report: Omit<CleanReport, "expired"> = { removed: [], kept: [] };

  for (const { run, child, worktree } of handoffs) {
    if (worktree.phase.state === "absent") continue;

    // The manager of a running child's worktree may be busy with a long set-up.
    if (!isRunning(child, worktree)) await managerOf(services, { run, child, worktree }).release();
    if (existsSync(worktree.path))
      report.kept.push({ path: worktree.path, reason: whyKept(child, worktree) });
    else report.removed.push(worktree.path);
  }
  return report;
}

/** Waits for the processes of children that have just ended. Their worktree cannot be removed until they exit. */
export async function awaitCleanup({ clock, closing }: Services, handoff: Handoff): Promise<void> {
  const isLeaving = ({ run, child: { phase, plan } }: RunChild): boolean =>
    run.state.ending !== undefined && phase.state === "settled" && !phase.isCleanedUp && !plan.interactive;
  const timeout = AbortSignal.any([closing, timeoutSignal(clock, cleanupWithinMs)]);

  // The timeout is not an error: a process that stays is reported as the reason for keeping the worktree.
  await handoff.run.until(() => !workersIn(handoff).some(isLeaving), timeout).catch(() => {});
}

function whyKept(child: Child, worktree: Worktree): string {
  const status = handoffStatus(child, worktree);
  if (status === "pending" || currentAttempt(child)) return "the child is still running";
  if (worktree.keptBecause) return worktree.keptBecause;
  return status === "ready" || status === "attention"
    ? "the handoff has not been applied or discarded"
    : "the run has not ended";
}

/** Cleans up the worktrees and the expired handoffs of the whole project. */
export async function clean(services: Services, runs: Runs, cutoff: number): Promise<CleanReport> {
  const ids = (["active", "undecided", "retained"] as const).flatMap((retention) =>
    runs.journal.idsWith(retention),
  );
  const handoffs = runs.allReadable(ids).flatMap(ownHandoffs);
  const { removed, kept } = await releaseWorktrees(services, handoffs);

  const recorded = new Set(handoffs.map(({ worktree }) => worktree.path));
  const folder = worktreesFolder(services.project.store);
  for (const name of (await readdir(folder).catch(ifMissing)) ?? []) {
    const path = join(folder, name);
    if (!recorded.has(path)) kept.push({ path, reason: "the journal has no record of this folder" });
  }
  runs.journal.quarantine.dismissNotices();
  const expired = await expire(handoffs, cutoff);
  // This also finishes interrupted expiries, whose runs are no longer in the list above.
  await expireOldHandoffs(services, runs, cutoff);
  return { removed, kept, expired };
}

/**
 * Expires the handoffs of runs that have not changed since the cutoff. Returns the runs for which that failed. They
 * must stay in the journal, which is the only record of their git refs.
 */
export async function expireOldHandoffs(services: Services, runs: Runs, cutoff: number): Promise<string[]> {
  const failed: string[] = [];

  for (const run of runs.allReadable(runs.journal.idsUntouchedSince(cutoff))) {
    try {
      await expire(ownHandoffs(run), cutoff);
    } catch (error) {
      services.closing.throwIfAborted();
      services.log(`The old handoffs of run ${run.id} could not be removed: ${messageOf(error)}`);
      failed.push(run.id);
    }
  }
  return failed;
}

function ownHandoffs(run: Run): Handoff[] {
  return [...run.state.children.values()].flatMap((child) =>
    child.worktree ? [{ run, child, worktree: child.worktree }] : [],
  );
}

/** Expires old handoffs that are decided and whose worktrees are gone. Returns how many it expired. */
async function expire(handoffs: Handoff[], cutoff: number): Promise<number> {
  let expired = 0;

  for (const { run, child, worktree } of handoffs) {
    if (!isDecided(child, worktree) || worktree.phase.state !== "absent") continue;

    if (!worktree.isExpired) {
      if (worktree.changedAt > cutoff) continue;
      // The expiry is recorded first, so that nothing can bring back or resume a handoff that is half removed.
      run.recordWithoutWaking({ type: "handoff.expired", key: child.plan.key });
      await Promise.all([exportStatus(run), exportManifest(run)]);
      expired++;
    }
    // The host that recorded an earlier expiry may have died before it got this far.
    await removeExpired({ run, child, worktree });
  }
  return expired;
}

async function removeExpired({ run, child, worktree }: Handoff): Promise<void> {
  const paths = [run.layout.ignored(child.plan), ...worktree.captures.map(({ patchPath }) => patchPath)];
  for (const path of paths) await rm(path, { recursive: true, force: true });

  // The refs belong to the repository. They remain even if the source was a linked worktree that the user has deleted.
  const { commonDirectory } = worktree;
  if (existsSync(commonDirectory))
    await deleteRefs(new Git({ cwd: commonDirectory, gitDirectory: commonDirectory }), worktree);
}
