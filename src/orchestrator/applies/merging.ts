import { chmod } from "node:fs/promises";
import { LanesError } from "../../protocol/errors.ts";
import { flush, forEachFile } from "../disk.ts";
import type { Capture } from "../store/entries.ts";
import type { Worktree } from "../store/worktree-state.ts";
import { appliedTree, mergeBaseOf } from "../worktrees/applied.ts";
import type { Git } from "../worktrees/git.ts";
import { entriesBetween, type Merged, mergeTrees, overlay, setEntries } from "../worktrees/merge.ts";
import { type Name, nameOf, placeOf, textOf } from "../worktrees/names.ts";
import { absentMode, gitlinkMode, readTrackedTree, withScratchIndex } from "../worktrees/tree.ts";
import { fileAt, foldersOf } from "./files.ts";
import { Swap } from "./swap.ts";

// Works out what an apply would make of a checkout, and prepares it. Nothing here changes the checkout.

/** A handoff, as much of it as is to be applied. */
export interface Portion {
  worktree: Worktree;
  revision: number;
  files?: string[];
}

function captureOf({ worktree, revision }: Portion): Capture {
  return worktree.captures[revision - 1] as Capture;
}

/** The checkout as a tree: its tracked files, and whatever else is where the handoffs want to write. */
export async function readCheckout(git: Git, portions: Portion[]): Promise<string> {
  const lists = await Promise.all(
    portions.map(captureOf).map(({ baseTree, tree }) => entriesBetween(git, baseTree, tree)),
  );
  const earlier = await Promise.all(
    portions.map(async ({ worktree, ...portion }) =>
      worktree.applications.length > 0
        ? entriesBetween(git, captureOf({ worktree, ...portion }).baseTree, await appliedTree(git, worktree))
        : [],
    ),
  );

  const names = [...new Set([...lists, ...earlier].flat().flatMap(({ name }) => [name, ...foldersOf(name)]))];
  const found = await forEachFile(names, (name) => fileAt(git.options.cwd, name));
  return readTrackedTree(
    git,
    names.filter((_, index) => found[index]),
  );
}

export async function mergePortion(
  git: Git,
  ours: string,
  portion: Portion,
  isForReading = false,
): Promise<Merged> {
  const { tree } = captureOf(portion);
  const base = await mergeBaseOf(git, portion.worktree, ours);
  const theirs = portion.files ? await overlay(git, base, tree, portion.files.map(nameOf)) : tree;
  return mergeTrees(git, { base, ours, theirs }, isForReading);
}

/** Whether nothing of the handoff is left to apply after this portion. */
export async function completes(git: Git, portion: Portion): Promise<boolean> {
  if (!portion.files) return true;

  const { tree } = captureOf(portion);
  return (
    (await overlay(git, await appliedTree(git, portion.worktree), tree, portion.files.map(nameOf))) === tree
  );
}

/** Prepares the swap that takes the checkout from one tree, read at `readAt`, to another. Gives its files. */
export async function stageMerge(
  git: Git,
  folder: string,
  { from, to, readAt }: { from: string; to: string; readAt: number },
): Promise<Name[]> {
  const checkout = git.options.cwd;
  const changed = await entriesBetween(git, from, to);
  const entries = changed.filter(
    ({ mode, formerMode }) => mode !== gitlinkMode && formerMode !== gitlinkMode,
  );
  const names = entries.map(({ name }) => name);

  const swap = new Swap(checkout, folder, names);
  await swap.begin();

  // Git writes the files itself, with the line endings and filters that the checkout is set up for.
  const present = entries.filter(({ mode }) => mode !== absentMode);
  await withScratchIndex(git, async (scratch) => {
    await setEntries(scratch, present);
    await scratch.run("checkout-index", "--all", `--prefix=${swap.after}/`);
  });
  await forEachFile(present, ({ name }) => finishFile(swap, name));

  await forEachFile(entries, async ({ name, formerMode }) => {
    const found = await fileAt(checkout, name);
    if (
      found &&
      (formerMode === absentMode || (found.ctimeMs > readAt + 1 && found.ctimeMs <= Date.now() + 1))
    ) {
      throw new LanesError(
        "refused",
        `${textOf(name)} changed during the merge. Nothing was applied. Try again.`,
      );
    }
  });
  return names;
}

/** A file keeps the permissions that the person gave it, but for the executable bit. */
async function finishFile({ before, after }: Swap, name: Name): Promise<void> {
  const [old, fresh] = await Promise.all([fileAt(before, name), fileAt(after, name)]);
  if (!fresh?.isFile()) return;

  if (old?.isFile()) {
    const isAlike = (old.mode & 0o100) === (fresh.mode & 0o100);
    const executable = fresh.mode & 0o100 ? (old.mode & 0o444) >> 2 : 0;
    await chmod(placeOf(after, name), isAlike ? old.mode : (old.mode & ~0o111) | executable);
  }
  await flush(placeOf(after, name));
}
