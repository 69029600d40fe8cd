import type { Worktree } from "../domain/worktree-state.ts";
import type { Capture } from "../storage/schemas/entries.ts";
import type { Git } from "./git.ts";
import { contestedNames, entriesBetween, mergeTrees, overlay } from "./merge.ts";
import { nameOf } from "./names.ts";

// What the checkout already has of a handoff, so that applying a later revision merges only the rest.

/** A capture's base, with all that has been applied of the handoff. */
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

/** A file that would take an earlier apply again has lost it, to a reset or a change of branch, and starts from the base. */
export async function mergeBaseOf(
  git: Git,
  worktree: Worktree,
  capture: Capture,
  checkout: string,
): Promise<string> {
  const applied = await appliedTree(git, worktree, capture);
  if (applied === capture.baseTree) return applied;

  const again = await mergeTrees(git, { base: capture.baseTree, ours: checkout, theirs: applied });
  const changed = (await entriesBetween(git, checkout, again.tree)).map(({ name }) => name);
  return overlay(git, applied, capture.baseTree, [...new Set(changed).difference(new Set(again.conflicts))]);
}
