import type { Git } from "../../git/git.ts";
import { pin, type RefOwner } from "../../git/repository.ts";
import { readWorkingTree } from "../../git/tree.ts";
import { ignoredPaths } from "../../git/worktree-setup.ts";
import type { SetupFiles } from "../../storage/schemas/entries.ts";

/** Notes what has been made since the worktree held only `before`, so that captures can leave it out. */
export async function listSetupFiles(git: Git, worktree: RefOwner, before: string): Promise<SetupFiles> {
  const [{ tree: after, uncarried }, ignored] = await Promise.all([readWorkingTree(git), ignoredPaths(git)]);
  return pinSetupFiles(git, worktree, { before, after, ignored: [...ignored, ...uncarried] });
}

export const setupRefPrefix = "setup-";

export async function pinSetupFiles(
  git: Git,
  worktree: RefOwner,
  setupFiles: SetupFiles,
): Promise<SetupFiles> {
  if (setupFiles.before === setupFiles.after) return setupFiles;

  for (const side of ["before", "after"] as const)
    await pin(git, worktree, setupRefPrefix + side, setupFiles[side]);
  return setupFiles;
}
