import type { Capture } from "../store/entries.ts";
import type { Worktree } from "../store/worktree-state.ts";
import type { Git } from "./git.ts";
import { entriesBetween, overlay } from "./merge.ts";
import { nameOf } from "./names.ts";

// What the checkout already has of a handoff, so that applying a later revision merges only the rest.

/** The handoff's base with all that has been applied of it. */
export async function appliedTree(git: Git, { captures, applications }: Worktree): Promise<string> {
  const { base, baseTree } = captures.at(-1) as Capture;
  let tree = baseTree;

  for (const { revision, files } of applications) {
    const capture = captures[revision - 1];
    if (capture?.base === base)
      tree = files ? await overlay(git, tree, capture.tree, files.map(nameOf)) : capture.tree;
  }
  return tree;
}

/** A file that is back to its base in the checkout, by a reset or a change of branch, has not been applied there. */
export async function mergeBaseOf(git: Git, worktree: Worktree, checkoutTree: string): Promise<string> {
  const { baseTree } = worktree.captures.at(-1) as Capture;
  const applied = await appliedTree(git, worktree);
  if (applied === baseTree) return baseTree;

  const changed = await entriesBetween(git, baseTree, checkoutTree);
  return overlay(
    git,
    baseTree,
    applied,
    changed.map(({ name }) => name),
  );
}
