import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { hasCode, LanesError } from "../../protocol/errors.ts";
import { nameSome } from "../../protocol/wording.ts";
import { duplicate, flush, forEachFile } from "../disk.ts";
import type { Git } from "../worktrees/git.ts";
import { foldersOf, type Name, placeOf, textOf } from "../worktrees/names.ts";
import { fileAt, fingerprint, inspect } from "./files.ts";
import type { Swap } from "./swap.ts";

/**
 * Prepares the swap that takes an apply back. A file that is as the apply left it gets its old bytes. One that
 * has been edited since keeps those edits, and if they cannot be told apart, nothing is undone.
 */
export async function stageUndo(git: Git, applied: Swap, undo: Swap, names: Name[]): Promise<void> {
  await undo.clear();
  await undo.saveBefore();
  await forEachFile(
    names.flatMap((name) => [name, ...foldersOf(name)]),
    async (name) => {
      if ((await inspect(applied.before, name))?.isDirectory())
        await mkdir(placeOf(undo.after, name), { recursive: true });
    },
  );

  const areStaged = await forEachFile(names, async (name) => {
    const [now, before, after] = await Promise.all(
      [undo.before, applied.before, applied.after].map((side) => fingerprint(side, name)),
    );
    if (now !== after && now !== before) return revertEdited(git, applied, undo, name);

    if (before !== "absent") await duplicate(placeOf(applied.before, name), placeOf(undo.after, name));
    return true;
  });

  const tangled = names.filter((_, index) => !areStaged[index]).map(textOf);
  if (tangled.length === 0) return;
  throw new LanesError(
    "conflict",
    `Nothing was undone: edits made to ${nameSome(tangled)} since the apply would be lost. Take those edits back first, or find the files as they were in ${applied.before}`,
  );
}

async function revertEdited(git: Git, applied: Swap, undo: Swap, name: Name): Promise<boolean> {
  const sides = [undo.before, applied.after, applied.before];
  const found = await Promise.all(sides.map((side) => fileAt(side, name)));
  if (!found.every((file) => file?.isFile())) return false;

  await duplicate(placeOf(undo.before, name), placeOf(undo.after, name));
  const paths = [undo.after, applied.after, applied.before].map((side) => join(side, textOf(name)));
  try {
    await git.run("merge-file", "--quiet", ...paths);
  } catch (error) {
    // Its exit status counts the conflicts, and a binary file is an error.
    if (hasCode(error, "git_failed")) return false;
    throw error;
  }

  await flush(placeOf(undo.after, name));
  return true;
}
