import type { Worktree } from "../domain/worktree-state.ts";
import type { Capture } from "../storage/schemas/entries.ts";
import type { Git } from "./git.ts";
import { contestedNames, mergeTrees, namesBetween, overlay } from "./merge.ts";
import { nameOf } from "./names.ts";

// These functions find what the checkout already has of a handoff, so that a later apply merges only the rest.

/** Returns a capture's base tree plus all the changes of the handoff that have been applied. */
export async function appliedTree(
  git: Git,
  { captures, applications }: Worktree,
  { baseTree }: Capture,
): Promise<string> {
  let tree = baseTree;

  for (const { revision, files } of applications) {
    const capture = captures[revision - 1] as Capture;
    // The child may have rebased since that revision.
    const merged = await mergeTrees(git, { base: capture.baseTree, ours: baseTree, theirs: capture.tree });
    const applied = await overlay(git, merged.tree, baseTree, contestedNames(merged));
    tree = files ? await overlay(git, tree, applied, files.map(nameOf)) : applied;
  }
  return tree;
}

/**
 * Returns the base for merging a capture into the checkout. The base includes earlier applies, except in files that
 * have lost the applied change again, for example through a reset or a change of branch.
 */
export async function findMergeBase(
  git: Git,
  worktree: Worktree,
  capture: Capture,
  checkout: string,
): Promise<string> {
  const applied = await appliedTree(git, worktree, capture);
  if (applied === capture.baseTree) return applied;

  const again = await mergeTrees(git, { base: capture.baseTree, ours: checkout, theirs: applied });
  const changed = await namesBetween(git, checkout, again.tree);
  return overlay(git, applied, capture.baseTree, [...new Set(changed).difference(new Set(again.conflicts))]);
}
