import type { Git } from "../../git/git.ts";
import { hold, type RefOwner } from "../../git/repository.ts";
import { readWorkingTree } from "../../git/tree.ts";
import { ignoredPaths } from "../../git/worktree-setup.ts";
import type { Furnishing } from "../../storage/schemas/entries.ts";

/** Notes what has been made since the worktree held only `before`, so that captures can leave it out. */
export async function takeStock(git: Git, worktree: RefOwner, before: string): Promise<Furnishing> {
  const [{ tree: after, uncarried }, ignored] = await Promise.all([readWorkingTree(git), ignoredPaths(git)]);
  return holdFurnishing(git, worktree, { before, after, ignored: [...ignored, ...uncarried] });
}

export const furnishingRefs = "setup-";

export async function holdFurnishing(
  git: Git,
  worktree: RefOwner,
  furnishing: Furnishing,
): Promise<Furnishing> {
  if (furnishing.before === furnishing.after) return furnishing;

  for (const side of ["before", "after"] as const)
    await hold(git, worktree, furnishingRefs + side, furnishing[side]);
  return furnishing;
}
