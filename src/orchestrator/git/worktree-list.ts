import { existsSync } from "node:fs";
import { mkdir, rm, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import PQueue from "p-queue";
import { sourceMarker } from "../../platform/project.ts";
import type { Git } from "./git.ts";
import { checkIsOurs, clearRefLock, gitDirectoryOf, type WorktreePlace } from "./repository.ts";

/** Git fails if it reads a half-written entry in its list of worktrees, so the quick steps that use it are queued. */
export const worktreeListQueue = new PQueue({ concurrency: 1 });

/** Creates a worktree without files, on a branch or detached. Deletes whatever is at its path. */
export async function addWorktree(
  source: Git,
  place: WorktreePlace,
  { head, branch, projectRoot }: { head: string; branch?: string; projectRoot: string },
): Promise<void> {
  await deleteWorktree(place);
  await mkdir(dirname(place.path), { recursive: true, mode: 0o700 });

  if (branch) await clearRefLock(place, `refs/heads/${branch}`);
  const target = branch ? ["--no-track", "-B", branch] : ["--detach"];
  // A capture needs the reflog of the worktree's `HEAD` to tell the child's commits from other commits.
  const logging = source.with({ config: ["core.logAllRefUpdates=true"] });
  await worktreeListQueue.add(() =>
    logging.run("worktree", "add", "--no-checkout", ...target, place.path, head),
  );
  await writeFile(join(gitDirectoryOf(place), sourceMarker), projectRoot);

  // git-crypt looks for its keys in each worktree's own git directory.
  const keys = join(place.commonDirectory, "git-crypt");
  if (existsSync(keys))
    await symlink(join("..", "..", "git-crypt"), join(gitDirectoryOf(place), "git-crypt"));
}

/** Deletes a worktree without git, which refuses a half-made one. `git worktree prune` could affect the user's own. */
export async function deleteWorktree(place: WorktreePlace): Promise<void> {
  await checkIsOurs(place);
  await rm(place.path, { recursive: true, force: true });
  await worktreeListQueue.add(() => rm(gitDirectoryOf(place), { recursive: true, force: true }));
}
