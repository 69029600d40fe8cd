import { chmod } from "node:fs/promises";
import { basename } from "node:path";
import { LanesError } from "../../base/errors.ts";
import { allOf, flush, forEachFile } from "../../platform/disk.ts";
import type { Worktree } from "../domain/worktree-state.ts";
import { appliedTree, findMergeBase } from "../git/applied.ts";
import type { Git } from "../git/git.ts";
import {
  entriesBetween,
  type Merged,
  mergeTrees,
  overlay,
  setEntries,
  type TreeEntry,
} from "../git/merge.ts";
import { caseTwinsAmong, foldersOf, type GitPath, nameList, nameOf, textOf } from "../git/names.ts";
import { absentMode, gitlinkMode, readTrackedTree, withScratchIndex } from "../git/tree.ts";
import type { ApplyRecord } from "../storage/schemas/applies.ts";
import type { Capture } from "../storage/schemas/entries.ts";
import { FileTransaction } from "./file-transaction.ts";
import { Folder } from "./folder.ts";

// These functions compute and prepare the result of an apply. They never change the checkout.

/** The part of a handoff that is to be applied. */
export interface Selection {
  worktree: Worktree;
  revision: number;
  files?: string[];
}

function captureOf({ worktree, revision }: Selection): Capture {
  return worktree.captures[revision - 1] as Capture;
}

/** Returns a tree that represents the checkout in a merge with these handoffs. */
export async function readCheckout(git: Git, selections: Selection[]): Promise<string> {
  const lists = await Promise.all(selections.map((selection) => touchedBy(git, selection)));
  const entries = [...new Map(lists.flat().map((entry) => [entry.name, entry])).values()];

  const names = [...new Set(entries.flatMap(({ name }) => [name, ...foldersOf(name)]))];
  const twins = caseTwinsAmong(names);
  const checkout = new Folder(git.options.cwd, twins);
  const found = await forEachFile(names, (name) => checkout.fileAt(name));
  const present = names.filter((_, index) => found[index]);
  const misspelt = names.filter((name, index) => !found[index] && twins.has(name));

  // If the user has changed none of these files, nothing else in the checkout can affect the merge.
  const [base, otherBase] = new Set(selections.map((selection) => captureOf(selection).baseTree));
  if (base && !otherBase && (await areUnchanged(git, entries, present))) return base;
  return readTrackedTree(git, present, misspelt);
}

/** Returns the paths that the handoff changes now, or changed in an earlier apply. */
async function touchedBy(git: Git, selection: Selection): Promise<TreeEntry[]> {
  const { baseTree, tree } = captureOf(selection);
  const applied = await appliedTree(git, selection.worktree, captureOf(selection));
  return (await Promise.all([applied, tree].map((each) => entriesBetween(git, baseTree, each)))).flat();
}

async function areUnchanged(git: Git, entries: TreeEntry[], present: GitPath[]): Promise<boolean> {
  const former = entries.filter(({ formerMode }) => formerMode !== absentMode);
  const expected = new Set(former.map(({ name }) => name));
  if (present.length !== expected.size || !present.every((name) => expected.has(name))) return false;
  if (former.length === 0) return true;

  return withScratchIndex(git, async (scratch) => {
    const originals = former.map(({ name, formerMode: mode, formerId: id }) => ({ name, mode, id }));
    await setEntries(scratch, originals);
    return (await scratch.ask("update-index", "--refresh")).yes;
  });
}

export async function mergeSelection(
  git: Git,
  ours: string,
  selection: Selection,
  isForReading = false,
): Promise<Merged> {
  const { tree } = captureOf(selection);
  const base = await findMergeBase(git, selection.worktree, captureOf(selection), ours);
  const theirs = selection.files ? await overlay(git, base, tree, selection.files.map(nameOf)) : tree;
  return mergeTrees(git, { base, ours, theirs }, { isForReading });
}

/** Returns the files of a selection, without the named ones. */
export async function filesExcept(git: Git, selection: Selection, names: GitPath[]): Promise<string[]> {
  const files = selection.files ?? (await touchedBy(git, selection)).map(({ name }) => textOf(name));
  return [...new Set(files).difference(new Set(names.map(textOf)))];
}

/** Returns whether nothing of the handoff is left to apply after this selection. */
export async function completes(git: Git, selection: Selection): Promise<boolean> {
  if (!selection.files) return true;

  const { tree } = captureOf(selection);
  const applied = await appliedTree(git, selection.worktree, captureOf(selection));
  return (await overlay(git, applied, tree, selection.files.map(nameOf))) === tree;
}

/** Prepares the file transaction that changes the checkout from one tree, which was read at `readAt`, to another. */
export async function stageMerge(
  git: Git,
  folder: string,
  { from, to, readAt }: { from: string; to: string; readAt: number },
): Promise<Pick<ApplyRecord, "names" | "files">> {
  const changed = await entriesBetween(git, from, to);
  const entries = changed.filter(
    ({ mode, formerMode }) => mode !== gitlinkMode && formerMode !== gitlinkMode,
  );
  const present = entries.filter(({ mode }) => mode !== absentMode);

  // Git does not track empty folders, but they must also be removed when a file replaces them.
  const checkout = new Folder(git.options.cwd, caseTwinsAmong(entries.map(({ name }) => name)));
  const emptyFolders = await forEachFile(present, ({ name }) => checkout.foldersInside(name));
  const names = [...new Set([...entries.map(({ name }) => name), ...emptyFolders.flat()])];

  const transaction = new FileTransaction(checkout.path, folder, names);
  await transaction.clear();

  await allOf([writeFiles(git, to, entries, transaction.after.path), transaction.saveBefore()]);
  await forEachFile(present, ({ name }) => finishFile(transaction, name));
  await transaction.flushSaved();

  await forEachFile(entries, async ({ name, formerMode }) => {
    const found = await checkout.fileAt(name);
    const isEdited = found && found.ctimeMs > readAt + 1 && found.ctimeMs <= Date.now() + 1;
    if (isEdited || (found && formerMode === absentMode))
      throw new LanesError(
        "checkout_changed",
        `${textOf(name)} changed during the merge. Nothing was applied. Try again.`,
      );
  });
  return { names, files: entries.map(({ name }) => textOf(name)) };
}

/** Lets git write the files, so that they get the line endings and filters that the checkout is configured for. */
async function writeFiles(git: Git, tree: string, entries: TreeEntry[], folder: string): Promise<void> {
  const present = entries.filter(({ mode }) => mode !== absentMode);
  if (present.length === 0) return;

  await withScratchIndex(git, async (scratch) => {
    if (!entries.some(({ name }) => basename(name) === ".gitattributes")) {
      await setEntries(scratch, present);
      await scratch.run("checkout-index", "--all", `--prefix=${folder}/`);
      return;
    }

    // The new attributes must apply. Git reads them from the index only if the work tree has no attributes file.
    const gitDirectory = await git.line("rev-parse", "--absolute-git-dir");
    const input = nameList(present.map(({ name }) => name));
    await scratch.run("read-tree", tree);
    await scratch.with({ cwd: folder, gitDirectory, input }).run("checkout-index", "-z", "--stdin");
  });
}

/** Gives the new file the old file's permissions, except for the executable bit, and flushes it to disk. */
async function finishFile({ before, after }: FileTransaction, name: GitPath): Promise<void> {
  const [old, fresh] = await Promise.all([before.fileAt(name), after.fileAt(name)]);
  if (!fresh?.isFile()) return;

  if (old?.isFile()) {
    const isAlike = (old.mode & 0o100) === (fresh.mode & 0o100);
    const executable = fresh.mode & 0o100 ? (old.mode & 0o444) >> 2 : 0;
    await chmod(after.place(name), isAlike ? old.mode : (old.mode & ~0o111) | executable);
  }
  await flush(after.place(name));
}
