import { existsSync } from "node:fs";
import { mkdir, rm, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import PQueue from "p-queue";
import { sourceMarker } from "../../platform/project.ts";
import type { Git } from "./git.ts";
import { checkIsOurs, clearRefLock, gitDirectoryOf, type WorktreePlace } from "./repository.ts";

/** Git fails on meeting a half-written entry in its list of worktrees. Only this quick part takes turns. */
export const registry = new PQueue({ concurrency: 1 });

/** Makes a worktree that has no files yet, on a branch or detached. Whatever is at its path is lost. */
export async function addWorktree(
  source: Git,
  place: WorktreePlace,
  { head, branch, projectRoot }: { head: string; branch?: string; projectRoot: string },
): Promise<void> {
  await deleteWorktree(place);
  await mkdir(dirname(place.path), { recursive: true, mode: 0o700 });

  if (branch) await clearRefLock(place, `refs/heads/${branch}`);
  const target = branch ? ["--no-track", "-B", branch] : ["--detach"];
  // The reflog of its `HEAD` tells the child's commits from those of others.
  const logging = source.with({ config: ["core.logAllRefUpdates=true"] });
  await registry.add(() => logging.run("worktree", "add", "--no-checkout", ...target, place.path, head));
  await writeFile(join(gitDirectoryOf(place), sourceMarker), projectRoot);

  // git-crypt looks for its keys in each worktree's own git directory.
  const keys = join(place.commonDirectory, "git-crypt");
  if (existsSync(keys))
    await symlink(join("..", "..", "git-crypt"), join(gitDirectoryOf(place), "git-crypt"));
}

/** By hand, since git refuses a half-made worktree, and pruning would reach the person's own. */
export async function deleteWorktree(place: WorktreePlace): Promise<void> {
  await checkIsOurs(place);
  await rm(place.path, { recursive: true, force: true });
  await registry.add(() => rm(gitDirectoryOf(place), { recursive: true, force: true }));
}
