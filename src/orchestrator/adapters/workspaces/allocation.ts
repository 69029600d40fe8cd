import { writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { isDetached, type Worktree } from "../../domain/worktree-state.ts";
import type { Git } from "../../git/git.ts";
import { contestedNames, mergeTrees, overlay } from "../../git/merge.ts";
import {
  addWorktree,
  clearRefLock,
  deleteRefs,
  deleteWorktree,
  gitDirectoryOf,
  pin,
  worktreeGit,
  worktreeListQueue,
} from "../../git/repository.ts";
import { noBranchesMarker } from "../../git/wrapper.ts";
import { setupRefPrefix } from "./capture.ts";

/** Creates a child's worktree, or restores it from its last capture. Returns the tree that it holds. */
export async function makeWorktree(source: Git, worktree: Worktree, projectRoot: string): Promise<string> {
  const branch = isDetached(worktree) ? undefined : worktree.branch;
  const capture = worktree.captures.at(-1) ?? worktree.seed;
  const tip = await lastTip(source, worktree);
  const unsavedTip = tip && !(await isSaved(source, worktree, tip)) ? tip : undefined;
  const head = unsavedTip ?? capture?.head ?? worktree.base;
  await addWorktree(source, worktree, { head, branch, projectRoot });
  if (!branch) await keepOffBranches(source, worktree);

  const git = worktreeGit(source, worktree);
  let tree = capture?.tree ?? (await git.resolveTree(head));

  // The branch has commits that are newer than the capture. They win where the two conflict.
  if (capture && unsavedTip) {
    const ours = await git.resolveTree(unsavedTip);
    const base = await git.resolveTree(capture.head);
    const merged = await mergeTrees(git, { base, ours, theirs: capture.tree });
    tree = await overlay(git, merged.tree, ours, contestedNames(merged));
  }
  await git.run("read-tree", "--reset", "-u", tree);
  return tree;
}

/** Returns the child's last commit, if the repository still knows it after the worktree's folder was lost. */
async function lastTip(source: Git, worktree: Worktree): Promise<string | undefined> {
  const onBranch = await source.findCommit(`refs/heads/${worktree.branch}`);
  if (onBranch || !isDetached(worktree)) return onBranch;

  // Restoring the worktree deletes its HEAD, so a ref has to keep that commit in case of a crash.
  const head = await source.findCommit(`worktrees/${basename(worktree.path)}/HEAD`);
  if (head && !(await isSaved(source, worktree, head))) await pin(source, worktree, tipRef, head);
  return source.findCommit(`refs/${worktree.branch}/${tipRef}`);
}

const tipRef = `${setupRefPrefix}tip`;

/** Deletes the branch that a detached worktree had before, and tells the git wrapper to refuse new ones. */
export async function keepOffBranches(source: Git, worktree: Worktree): Promise<void> {
  await writeFile(join(gitDirectoryOf(worktree), noBranchesMarker), "");
  // Its `HEAD` now says where the child is, so an older tip must not be restored later.
  for (const ref of [`refs/heads/${worktree.branch}`, `refs/${worktree.branch}/${tipRef}`]) {
    await clearRefLock(worktree, ref);
    await worktreeListQueue.add(() => source.run("update-ref", "-d", ref));
  }
}

async function isSaved(git: Git, { captures, seed, base }: Worktree, commit: string): Promise<boolean> {
  return git.isAncestor(commit, (captures.at(-1) ?? seed)?.commit ?? base);
}

/** Removes a worktree without checking its files. Its branch stays if it has unsaved commits or is checked out. */
export async function removeWorktree(source: Git, worktree: Worktree): Promise<void> {
  await deleteWorktree(worktree);

  const ref = `refs/heads/${worktree.branch}`;
  const listing = await worktreeListQueue.add(() =>
    source.line("for-each-ref", "--format=%(objectname)%00%(worktreepath)", ref),
  );
  const [tip, checkedOutIn] = listing.split("\0");
  await deleteRefs(source, worktree, setupRefPrefix);

  if (tip && !checkedOutIn && (await isSaved(source, worktree, tip))) {
    await clearRefLock(worktree, ref);
    await worktreeListQueue.add(() => source.run("update-ref", "-d", ref, tip));
  }
}
