import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { Capture, Furnishing } from "../store/entries.ts";
import type { Worktree } from "../store/worktree-state.ts";
import { mergeBaseOf } from "./applied.ts";
import { readWork } from "./capture.ts";
import { furnishingRefs, holdFurnishing } from "./furnishing.ts";
import type { Git } from "./git.ts";
import { contestedNames, mergeTrees, overlay, unmarkedConflicts } from "./merge.ts";
import { clearRefLock, gitDirectoryOf, hold, worktreeGit } from "./repository.ts";

/**
 * Merges a worktree's work onto a newer commit and puts its branch there. What conflicts gets markers, or if it
 * cannot carry them, stays as the child had it. Gives what now counts as made by set-up.
 */
export async function moveWorktree(
  source: Git,
  worktree: Worktree,
  onto: string,
): Promise<Furnishing | undefined> {
  const { furnishing, branch } = worktree;
  const git = await worktreeGit(source, worktree);
  const work = await readWork(git, worktree);
  const { withSetup } = work;

  // Files that an earlier host has already merged would get markers around their markers.
  const name = `${furnishingRefs}move-${worktree.captures.length}`;
  const held = await git.records("for-each-ref", "--format=%(objectname)%00", `refs/${branch}/${name}-*`);
  const [heldAfter, heldBefore] = held.map((id) => id.trim());
  const { before, after } =
    heldBefore && heldAfter === withSetup
      ? { before: heldBefore, after: heldAfter }
      : await merge(git, worktree, onto, work);

  await hold(git, worktree, `${name}-before`, before);
  await hold(git, worktree, `${name}-after`, after);

  // No git of the child's is at work, so a lock is one that a killed git left behind.
  await rm(join(gitDirectoryOf(worktree), "index.lock"), { force: true });
  await git.run("read-tree", "--reset", withSetup);
  await git.run("read-tree", "--reset", "-u", after);

  await clearRefLock(worktree, `refs/heads/${branch}`);
  await git.run("update-ref", `refs/heads/${branch}`, onto);
  await git.run("symbolic-ref", "HEAD", `refs/heads/${branch}`);
  return furnishing && holdFurnishing(git, worktree, { ...furnishing, before, after });
}

/** The merged tree, without what set-up made and with it. */
async function merge(
  git: Git,
  worktree: Worktree,
  onto: string,
  { tree: theirs, withSetup }: { tree: string; withSetup: string },
): Promise<{ before: string; after: string }> {
  const ours = await git.line("rev-parse", `${onto}^{tree}`);
  const base = await mergeBaseOf(git, worktree, worktree.captures.at(-1) as Capture, ours);
  const merged = await mergeTrees(git, { base, ours, theirs }, true);
  const before = await overlay(git, merged.tree, theirs, await unmarkedConflicts(git, ours, merged));

  const furnished = await mergeTrees(git, { base: theirs, ours: before, theirs: withSetup });
  return { before, after: await overlay(git, furnished.tree, before, contestedNames(furnished)) };
}
