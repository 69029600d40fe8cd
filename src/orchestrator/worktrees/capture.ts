import { mkdir, rename } from "node:fs/promises";
import { dirname } from "node:path";
import { LanesError } from "../../protocol/errors.ts";
import { allOf, flush } from "../disk.ts";
import type { Capture, Furnishing } from "../store/entries.ts";
import type { Worktree } from "../store/worktree-state.ts";
import { changesBetween, diffOptions, sizeOf } from "./changes.ts";
import type { Git } from "./git.ts";
import { isChildsWork } from "./leftovers.ts";
import { contestedNames, entriesBetween, markedFiles, mergeTrees, overlay } from "./merge.ts";
import { foldersOf, nameList, textOf } from "./names.ts";
import { hold, worktreeGit } from "./repository.ts";
import { coveredBy, readWorkingTree, type WorkingTree, withScratchIndex } from "./tree.ts";

/** A worktree's files as a tree, without what set-up made, and as another with it. */
export async function readWork(git: Git, worktree: Worktree): Promise<WorkingTree & { withSetup: string }> {
  const { furnishing } = worktree;
  const isFurnished = coveredBy(furnishing?.ignored ?? []);

  // What set-up made stays out even if it is no longer ignored, but not what the child has written among it.
  const found = await readWorkingTree(
    git,
    async (name) =>
      isFurnished(textOf(name)) && (name.endsWith("/") || !(await isChildsWork(worktree, name))),
  );
  const tree = furnishing ? await withoutSetup(git, found.tree, furnishing) : found.tree;
  return { ...found, tree, withSetup: found.tree };
}

/** Where the child's edit cannot be told apart from set-up's, the whole file counts as the child's. */
async function withoutSetup(git: Git, tree: string, { before, after }: Furnishing): Promise<string> {
  if (before === after) return tree;
  const merged = await mergeTrees(git, { base: after, ours: before, theirs: tree });

  // A merge driver may drop the child's side without a word.
  const bySetup = new Set((await entriesBetween(git, before, after)).map(({ name }) => name));
  const byBoth = (await entriesBetween(git, after, tree))
    .map(({ name }) => name)
    .filter((name) => bySetup.has(name));
  const answers =
    byBoth.length > 0
      ? await git.with({ input: nameList(byBoth) }).names("check-attr", "-z", "--stdin", "merge")
      : [];
  const driven = byBoth.filter((_, index) => answers[index * 3 + 2] !== "unspecified");

  return overlay(git, merged.tree, tree, [...contestedNames(merged), ...driven]);
}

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

  const [{ tree, uncarried: nested, leftOut }, ownHead, baseTree] = await Promise.all([
    readWork(git, worktree),
    git.commitOf("HEAD"),
    git.line("rev-parse", `${base}^{tree}`),
  ]);
  const head = ownHead ?? base;
  const remarks = { nested: nested.sort(), leftOut: leftOut.slice(0, mostNames) };

  const last = captures.at(-1);
  const isSame = last?.tree === tree && last.head === head && last.base === base;
  if (isSame && `${last.nested}` === `${remarks.nested}` && `${last.leftOut}` === `${remarks.leftOut}`)
    return undefined;

  // With nothing to keep there is no ref, and so no trace in the repository.
  const isUntouched = tree === baseTree && head === base && !worktree.isSnapshot && captures.length === 0;
  const [files, commit, marked] = await allOf([
    changesBetween(git, base, tree),
    isUntouched ? base : keep(git, worktree, tree, head),
    worktree.hasMoved ? markedFiles(git, base, tree) : [],
    writePatch(git, base, tree, patchPath),
  ]);

  const submodules = files.filter(({ kind }) => kind === "submodule").map(({ path }) => path);
  return {
    base,
    baseTree,
    commit,
    tree,
    head,
    patchPath,
    changes: sizeOf(files),
    submodules,
    marked,
    ...remarks,
  };
}

const mostNames = 20;

async function keep(git: Git, worktree: Worktree, tree: string, head: string): Promise<string> {
  const commit = await git.commitTree(tree, [worktree.base, head], `Handoff of ${worktree.branch}`);
  await hold(git, worktree, String(worktree.captures.length + 1), commit);
  return commit;
}

/** Git writes and reads the file itself, so a patch of any size costs us no memory. */
async function writePatch(git: Git, base: string, tree: string, patchPath: string): Promise<void> {
  const draft = `${patchPath}.partial`;
  await mkdir(dirname(draft), { recursive: true, mode: 0o700 });

  await withScratchIndex(git, async (proof) => {
    // `git apply` trips over a rename where a file or a link has traded places with a folder.
    const names = new Set((await entriesBetween(git, base, tree)).map(({ name }) => name));
    const hasTrade = [...names].some((name) => foldersOf(name).some((folder) => names.has(folder)));

    const format = [
      "--patch",
      "--binary",
      "--full-index",
      ...diffOptions,
      ...(hasTrade ? ["--no-renames"] : []),
    ];
    await allOf([
      git.run("diff-tree", ...format, `--output=${draft}`, base, tree),
      proof.run("read-tree", base),
    ]);
    await allOf([proof.run("apply", "--cached", "--allow-empty", draft), flush(draft)]);

    if ((await proof.line("write-tree")) !== tree) {
      throw new LanesError("git_failed", `The patch does not turn ${base} into the captured tree ${tree}`);
    }
  });
  await rename(draft, patchPath);
}
