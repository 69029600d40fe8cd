import { existsSync } from "node:fs";
import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { messageOf } from "../../base/errors.ts";
import { isWithin, type Project, shortHash, sourceMarker } from "../../platform/project.ts";
import { trainOf } from "../domain/apply-state.ts";
import { gitDirectoryOf, type WorktreePlace } from "../git/repository.ts";
import { exportManifest, exportStatus } from "../state/exports.ts";
import type { RunChild } from "../state/run.ts";
import type { Runs } from "../state/runs.ts";
import type { Services } from "../state/services.ts";
import type { Journal } from "../storage/journal.ts";

/**
 * Updates the paths in the files outside the journal, after the checkout has moved from `oldRoot`. No child may be
 * running. Each repair is safe to repeat, and a failed repair affects only its own worktree or session.
 */
export async function repairAfterMove(
  { project, agent, log }: Services,
  runs: Runs,
  oldRoot: string,
): Promise<void> {
  const { journal } = runs;
  const logFailure = (error: unknown): void =>
    log(`A file could not be updated after the checkout moved: ${messageOf(error)}`);

  for (const train of journal.appliesIn(["checking", "paused", "cancelling"]).map(trainOf))
    if (train) await relinkWorktree(project, train).catch(logFailure);

  for (const id of journal.recentIds(-1)) {
    const run = runs.readable(id);
    if (!run) continue;

    for (const child of run.state.children.values()) {
      if (child.worktree) await relinkWorktree(project, child.worktree).catch(logFailure);
      await agent.moveConversation(run.layout.session(child.plan), child.plan.cwd).catch(logFailure);
      steerToNewPath(journal, { run, child }, project.root, oldRoot);
    }
    await Promise.all([exportStatus(run), exportManifest(run)]).catch(logFailure);
  }
}

/** Repairs the links of one worktree. `git worktree repair` would also rewrite the user's own worktrees. */
async function relinkWorktree({ root }: Project, place: WorktreePlace): Promise<void> {
  const [gitDirectory, link] = [gitDirectoryOf(place), join(place.path, ".git")];
  if (!existsSync(gitDirectory) || !existsSync(link)) return;

  await writeFileAtomic(link, `gitdir: ${gitDirectory}\n`);
  await writeFileAtomic(join(gitDirectory, "gitdir"), `${link}\n`);
  await writeFileAtomic(join(gitDirectory, sourceMarker), root);
}

/** Tells an unfinished child the new path. Its conversation has the old path, where another checkout may be by now. */
function steerToNewPath(journal: Journal, { run, child }: RunChild, root: string, oldRoot: string): void {
  const { key, cwd, worktree, sharedWorktree } = child.plan;
  const id = `moved-${shortHash(`${oldRoot}\0${root}\0${child.attempts.length}`)}`;
  const isUnderWay = child.attempts.length > 0 && child.phase.state !== "settled" && !child.prompt.gated;
  const worksInCheckout = !worktree && !sharedWorktree && isWithin(root, cwd);
  if (!isUnderWay || !worksInCheckout || root === oldRoot || child.steers.has(id)) return;

  const message = `The project's folder has moved from ${oldRoot} to ${root}. Use only the new path from now on.`;
  // The entry gets the time of the run's last entry. Otherwise the idle time would count against the run's deadline.
  const entry = { type: "child.steered", key, id, message, mode: "steer" } as const;
  journal.append([{ run: run.id, at: run.state.updatedAt, entry }]);
}
