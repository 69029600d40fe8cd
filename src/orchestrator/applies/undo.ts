import { join } from "node:path";
import { hasCode, LanesError } from "../../base/errors.ts";
import { nameSome } from "../../base/text.ts";
import { duplicate, flush, forEachFile } from "../../platform/disk.ts";
import type { Git } from "../git/git.ts";
import { type GitPath, textOf } from "../git/names.ts";
import { copyFolders, type FileTransaction } from "./file-transaction.ts";

/**
 * Prepares the file transaction that undoes an apply. An unedited file gets its old bytes back. A file that was edited
 * after the apply keeps those edits. If they overlap with the applied changes, nothing is undone.
 */
export async function stageUndo(
  git: Git,
  applied: FileTransaction,
  undo: FileTransaction,
  names: GitPath[],
): Promise<void> {
  await undo.clear();
  await undo.saveBefore();
  await copyFolders(applied.before, undo.after, names);

  const areStaged = await forEachFile(names, async (name) => {
    const [now, before, after] = await Promise.all(
      [undo.before, applied.before, applied.after].map((side) => side.fingerprint(name)),
    );
    if (now !== after && now !== before) return revertEdited(git, applied, undo, name);

    if (before !== "absent") await duplicate(applied.before.place(name), undo.after.place(name));
    return true;
  });

  const conflicting = names.filter((_, index) => !areStaged[index]).map(textOf);
  if (conflicting.length === 0) return undo.flushSaved();
  throw new LanesError(
    "conflict",
    `Nothing was undone: edits made to ${nameSome(conflicting)} since the apply would be lost. Revert those edits first, or copy the original files from ${applied.before.path}.`,
  );
}

async function revertEdited(
  git: Git,
  applied: FileTransaction,
  undo: FileTransaction,
  name: GitPath,
): Promise<boolean> {
  const sides = [undo.before, applied.after, applied.before];
  const found = await Promise.all(sides.map((side) => side.fileAt(name)));
  if (!found.every((file) => file?.isFile())) return false;

  await duplicate(undo.before.place(name), undo.after.place(name));
  const paths = [undo.after, applied.after, applied.before].map((side) => join(side.path, textOf(name)));
  try {
    await git.run("merge-file", "--quiet", ...paths);
  } catch (error) {
    // `git merge-file` fails if there is a conflict or if the file is binary.
    if (hasCode(error, "git_failed")) return false;
    throw error;
  }

  await flush(undo.after.place(name));
  return true;
}
