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
import { writeHostLog } from "../storage/logs.ts";

/**
 * Brings the files outside the journal in line with its paths, after the checkout has moved from `oldRoot`. No child
 * may be running. Each repair can be made again, and one that fails costs only its own worktree or session.
 */
export async function repairAfterMove(
  { project, agent }: Pick<Services, "project" | "agent">,
  runs: Runs,
  oldRoot: string,
): Promise<void> {
  const { journal } = runs;
  const logFailure = (error: unknown): void =>
    writeHostLog(project.store, `A repair after the checkout moved has failed: ${messageOf(error)}`);

  for (const train of journal.appliesIn(["checking", "paused", "cancelling"]).map(trainOf))
    if (train) await relinkWorktree(project, train).catch(logFailure);

  for (const id of journal.recentIds(-1)) {
    const run = runs.readable(id);
    if (!run) continue;

    for (const child of run.state.children.values()) {
      if (child.worktree) await relinkWorktree(project, child.worktree).catch(logFailure);
      await agent.moveConversation(run.layout.session(child.plan), child.plan.cwd).catch(logFailure);
      tellOfMove(journal, { run, child }, project.root, oldRoot);
    }
    await Promise.all([exportStatus(run), exportManifest(run)]).catch(logFailure);
  }
}

/** Does what `git worktree repair` does, which itself would also rewrite the user's own worktrees. */
async function relinkWorktree({ root }: Project, place: WorktreePlace): Promise<void> {
  const [gitDirectory, link] = [gitDirectoryOf(place), join(place.path, ".git")];
  if (!existsSync(gitDirectory) || !existsSync(link)) return;

  await writeFileAtomic(link, `gitdir: ${gitDirectory}\n`);
  await writeFileAtomic(join(gitDirectory, "gitdir"), `${link}\n`);
  await writeFileAtomic(join(gitDirectory, sourceMarker), root);
}

/** Its conversation is full of the old paths, where another checkout may be by now. */
function tellOfMove(journal: Journal, { run, child }: RunChild, root: string, oldRoot: string): void {
  const { key, cwd, worktree, sharedWorktree } = child.plan;
  const id = `moved-${shortHash(`${oldRoot}\0${root}\0${child.attempts.length}`)}`;
  const isUnderWay = child.attempts.length > 0 && child.phase.state !== "settled" && !child.prompt.gated;
  if (
    !isUnderWay ||
    worktree ||
    sharedWorktree ||
    !isWithin(root, cwd) ||
    root === oldRoot ||
    child.steers.has(id)
  )
    return;

  const message = `The project's folder has moved from ${oldRoot} to ${root}. Use only the new path from now on.`;
  // It has the time of the run's last entry, or the time in which the run lay still would count against its deadline.
  const entry = { type: "child.steered", key, id, message, mode: "steer" } as const;
  journal.append([{ run: run.id, at: run.state.updatedAt, entry }]);
}
