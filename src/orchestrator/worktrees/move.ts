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

/** A worktree's files, without what set-up made and with it. */
interface Work {
  tree: string;
  withSetup: string;
}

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

  await switchTo(git, worktree, { from: withSetup, to: after, head: onto });
  return furnishing && holdFurnishing(git, worktree, { ...furnishing, before, after });
}

/** Gives a worktree the files and the commit of an earlier capture. What it holds now must have been captured. */
export async function rewindWorktree(
  source: Git,
  worktree: Worktree,
  { tree, head }: Capture,
): Promise<void> {
  const git = await worktreeGit(source, worktree);
  const work = await readWork(git, worktree);
  await switchTo(git, worktree, { from: work.withSetup, to: await withSetupOf(git, work, tree), head });
}

async function switchTo(
  git: Git,
  worktree: Worktree,
  { from, to, head }: { from: string; to: string; head: string },
): Promise<void> {
  const ref = `refs/heads/${worktree.branch}`;

  // No git of the child's is at work, so a lock is one that a killed git left behind.
  await rm(join(gitDirectoryOf(worktree), "index.lock"), { force: true });
  await git.run("read-tree", "--reset", from);
  await git.run("read-tree", "--reset", "-u", to);

  await clearRefLock(worktree, ref);
  await git.run("update-ref", ref, head);
  await git.run("symbolic-ref", "HEAD", ref);
}

/** The merged tree, without what set-up made and with it. */
async function merge(
  git: Git,
  worktree: Worktree,
  onto: string,
  work: Work,
): Promise<{ before: string; after: string }> {
  const theirs = work.tree;
  const ours = await git.line("rev-parse", `${onto}^{tree}`);
  const base = await mergeBaseOf(git, worktree, worktree.captures.at(-1) as Capture, ours);
  const merged = await mergeTrees(git, { base, ours, theirs }, true);
  const before = await overlay(git, merged.tree, theirs, await unmarkedConflicts(git, ours, merged));
  return { before, after: await withSetupOf(git, work, before) };
}

/** Another tree, with what set-up made in this work. */
async function withSetupOf(git: Git, work: Work, tree: string): Promise<string> {
  const furnished = await mergeTrees(git, { base: work.tree, ours: tree, theirs: work.withSetup });
  return overlay(git, furnished.tree, tree, contestedNames(furnished));
}
