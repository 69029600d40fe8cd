import { rm } from "node:fs/promises";
import { join } from "node:path";
import { contentsIn } from "../../domain/worktree-phase.ts";
import type { Worktree } from "../../domain/worktree-state.ts";
import { findMergeBase } from "../../git/applied.ts";
import type { Git } from "../../git/git.ts";
import { contestedNames, mergeTrees, overlay, unmarkedConflicts } from "../../git/merge.ts";
import { gitDirectoryOf, pin, worktreeGit } from "../../git/repository.ts";
import type { Capture, SetupFiles } from "../../storage/schemas/entries.ts";
import { keepOffBranches } from "./allocation.ts";
import { pinSetupFiles, readWork, setupRefPrefix } from "./capture.ts";

/**
 * Merges a worktree's work onto a newer commit and detaches its `HEAD` there. A file that conflicts gets markers. If it
 * cannot hold markers, it stays as the child had it. Returns the new record of the set-up files.
 */
export async function moveWorktree(
  source: Git,
  worktree: Worktree,
  onto: string,
): Promise<SetupFiles | undefined> {
  const { branch, captures, phase } = worktree;
  const git = worktreeGit(source, worktree);
  const found = (await readWork(git, worktree)).withSetup;

  // An earlier try may have changed the files, so the merge starts from the files that the first try found.
  const name = `${setupRefPrefix}move-${captures.length}`;
  const first = await git.line("for-each-ref", "--format=%(objectname)", `refs/${branch}/${name}`);
  await pin(git, worktree, first ? `unmoved-${found}` : name, found);
  const { before, after } = await merge(git, worktree, onto, first || found);

  // The child is not running git now, so any lock was left by a git that was killed.
  await rm(join(gitDirectoryOf(worktree), "index.lock"), { force: true });
  await git.run("read-tree", "--reset", found);
  await git.run("read-tree", "--reset", "-u", after);

  await git.run("update-ref", "--no-deref", "HEAD", onto);
  // The child's history starts again here. Its last capture keeps the commits that it had.
  await git.run("reflog", "expire", "--expire=all", "HEAD");
  await keepOffBranches(source, worktree);
  await rm(join(gitDirectoryOf(worktree), "MERGE_HEAD"), { force: true });

  const setupFiles = contentsIn(phase)?.setupFiles;
  return setupFiles && pinSetupFiles(git, worktree, { ...setupFiles, before, after });
}

/** Returns the merged tree without the changes of set-up (`before`) and with them (`after`). */
async function merge(
  git: Git,
  worktree: Worktree,
  onto: string,
  withSetup: string,
): Promise<{ before: string; after: string }> {
  const capture = worktree.captures.at(-1) as Capture;
  const [ours, theirs] = [await git.resolveTree(onto), capture.tree];
  const base = await findMergeBase(git, worktree, capture, ours);
  const merged = await mergeTrees(git, { base, ours, theirs }, { isForReading: true });
  const before = await overlay(git, merged.tree, theirs, await unmarkedConflicts(git, ours, merged));

  const withSetupFiles = await mergeTrees(git, { base: theirs, ours: before, theirs: withSetup });
  return { before, after: await overlay(git, withSetupFiles.tree, before, contestedNames(withSetupFiles)) };
}
