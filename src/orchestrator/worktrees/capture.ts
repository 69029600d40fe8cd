import { mkdir, open, rename } from "node:fs/promises";
import { dirname } from "node:path";
import { LanesError } from "../../protocol/errors.ts";
import type { Capture } from "../store/entries.ts";
import type { Worktree } from "../store/state.ts";
import { changesBetween, diffOptions, sizeOf } from "./changes.ts";
import type { Git } from "./git.ts";
import { clearRefLock, worktreeGit } from "./repository.ts";
import { readWorkingTree, withScratchIndex } from "./tree.ts";

/**
 * Saves everything in a worktree that differs from its base, as a commit and a proved patch. Resolves to
 * `undefined` if the last capture already holds it all.
 */
export async function captureWorktree(
  source: Git,
  worktree: Worktree,
  patchPath: string,
): Promise<Capture | undefined> {
  const { base, captures } = worktree;
  const git = await worktreeGit(source, worktree);

  const [{ tree, uncarried: nested }, ownHead] = await Promise.all([
    readWorkingTree(git),
    git.commitOf("HEAD"),
  ]);
  const head = ownHead ?? base;
  const { files, gitlinks } = await changesBetween(git, base, tree);
  const uncarried = [...new Set([...nested, ...gitlinks])].sort();

  const last = captures.at(-1);
  if (last?.tree === tree && last.head === head && `${last.uncarried}` === `${uncarried}`) return undefined;

  await writePatch(git, base, tree, patchPath);

  // With nothing to keep there is no ref, and so no trace in the repository.
  const isUntouched = files.length === 0 && head === base && !worktree.isSnapshot;
  const commit = isUntouched
    ? base
    : await git.commitTree(tree, [base, head], `Handoff of ${worktree.branch}`);
  if (!isUntouched) {
    const ref = `refs/${worktree.branch}/${captures.length + 1}`;
    await clearRefLock(worktree, ref);
    await git.run("update-ref", ref, commit);
  }
  return { commit, tree, head, patchPath, changes: sizeOf(files), uncarried };
}

/** Git writes and reads the file itself, so a patch of any size costs us no memory. */
async function writePatch(git: Git, base: string, tree: string, patchPath: string): Promise<void> {
  const draft = `${patchPath}.partial`;
  await mkdir(dirname(draft), { recursive: true, mode: 0o700 });

  await withScratchIndex(git, async (proof) => {
    await Promise.all([
      git.run(
        "diff-tree",
        "--patch",
        "--binary",
        "--full-index",
        ...diffOptions,
        `--output=${draft}`,
        base,
        tree,
      ),
      proof.run("read-tree", base),
    ]);
    await proof.run("apply", "--cached", "--allow-empty", draft);

    if ((await proof.line("write-tree")) !== tree) {
      throw new LanesError("git_failed", `The patch does not turn ${base} into the captured tree ${tree}`);
    }
  });

  const file = await open(draft);
  await file.sync().finally(() => file.close());
  await rename(draft, patchPath);
}
