import type { Git } from "../../git/git.ts";
import { pin, type RefOwner } from "../../git/repository.ts";
import { readWorkingTree } from "../../git/tree.ts";
import { ignoredPaths } from "../../git/worktree-setup.ts";
import type { SetupFiles } from "../../storage/schemas/entries.ts";

/** Lists what set-up has changed since the worktree held the tree `before`, so that captures can leave it out. */
export async function listSetupFiles(git: Git, worktree: RefOwner, before: string): Promise<SetupFiles> {
  const [{ tree: after, uncarried }, ignored] = await Promise.all([readWorkingTree(git), ignoredPaths(git)]);
  return pinSetupFiles(git, worktree, { before, after, ignored: [...ignored, ...uncarried] });
}

export const setupRefPrefix = "setup-";

export async function pinSetupFiles(git: Git, worktree: RefOwner, files: SetupFiles): Promise<SetupFiles> {
  if (files.before === files.after) return files;

  for (const side of ["before", "after"] as const)
    await pin(git, worktree, setupRefPrefix + side, files[side]);
  return files;
}
