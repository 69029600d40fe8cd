import { existsSync } from "node:fs";
import { mkdir, readdir, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import { LanesError } from "../../../base/errors.ts";
import { allOf, flush, forEachFile } from "../../../platform/disk.ts";
import { contentsIn } from "../../domain/worktree-phase.ts";
import type { Worktree } from "../../domain/worktree-state.ts";
import { changesBetween, diffOptions, sizeOf } from "../../git/changes.ts";
import type { Git } from "../../git/git.ts";
import {
  contestedNames,
  entriesBetween,
  markedFiles,
  mergeTrees,
  namesBetween,
  overlay,
} from "../../git/merge.ts";
import { foldersOf, textOf } from "../../git/names.ts";
import { gitDirectoryOf, pin, type RefOwner, worktreeGit } from "../../git/repository.ts";
import { withoutStaleSubmodules } from "../../git/submodules.ts";
import {
  absentMode,
  coveredBy,
  readAttribute,
  readWorkingTree,
  type WorkingTree,
  withScratchIndex,
} from "../../git/tree.ts";
import { ignoredPaths } from "../../git/worktree-setup.ts";
import type { Capture, SetupFiles } from "../../storage/schemas/entries.ts";
import { type HeadMove, readHeadMoves } from "./history.ts";
import { isChildsWork } from "./leftovers.ts";
import { findOwnWork, type OwnWork } from "./own-work.ts";
import { ownStashes } from "./stash.ts";

/** Reads a worktree's files into two trees: `tree` leaves out the changes of set-up, and `withSetup` has them. */
export async function readWork(git: Git, worktree: Worktree): Promise<WorkingTree & { withSetup: string }> {
  const { setupFiles } = contentsIn(worktree.phase) ?? {};
  const isSetupFile = coveredBy(setupFiles?.ignored ?? []);

  // A set-up file stays out even if it is no longer ignored, unless the child has written to it.
  const found = await readWorkingTree(
    git,
    async (name) =>
      isSetupFile(textOf(name)) && (name.endsWith("/") || !(await isChildsWork(worktree, name))),
    worktree.captures.at(-1)?.tree,
  );
  if (!setupFiles) return { ...found, withSetup: found.tree };

  // `git add -A` stages a set-up file once its ignore rule is gone. The file may be a copied secret, so it stays out.
  const added = setupFiles.ignored.length > 0 ? await entriesBetween(git, setupFiles.after, found.tree) : [];
  const suspects = added.filter(
    ({ name, formerMode }) => formerMode === absentMode && isSetupFile(textOf(name)),
  );
  const areOwn = await forEachFile(suspects, ({ name }) => isChildsWork(worktree, name));
  const staged = suspects.filter((_, index) => !areOwn[index]).map(({ name }) => name);

  const withSetup = await overlay(git, found.tree, setupFiles.after, staged);
  return { ...found, tree: await withoutSetup(git, withSetup, setupFiles), withSetup };
}

/** Reverts the changes of set-up. If they overlap with the child's, the whole file counts as the child's. */
async function withoutSetup(git: Git, tree: string, { before, after }: SetupFiles): Promise<string> {
  if (before === after) return tree;
  const merged = await mergeTrees(git, { base: after, ours: before, theirs: tree });

  // A merge driver may silently drop the child's side, so such a file is taken whole.
  const bySetup = new Set(await namesBetween(git, before, after));
  const byBoth = (await namesBetween(git, after, tree)).filter((name) => bySetup.has(name));
  const drivers = await readAttribute(git, "merge", byBoth);
  const driven = byBoth.filter((_, index) => drivers[index] !== undefined);

  return overlay(git, merged.tree, tree, [...contestedNames(merged), ...driven]);
}

/** Saves a child's own work as a commit and a verified patch. Returns `undefined` if nothing has changed. */
export async function captureWorktree(
  source: Git,
  worktree: Worktree,
  patchPath: string,
  { hasChildRun = true } = {},
): Promise<Capture | undefined> {
  const { start, captures } = worktree;
  const git = worktreeGit(source, worktree);

  const [work, ownHead, startTree, moves, stashes] = await allOf([
    readWork(git, worktree),
    git.findCommit("HEAD"),
    git.resolveTree(start.base),
    readHeadMoves(git),
    // If the worktree was removed and restored, its earlier stash comes from the capture.
    ownStashes(worktree).then((own) => (start.stash ? [...own, start.stash] : own)),
  ]);
  const head = ownHead ?? start.head;
  const last = captures.at(-1);
  // If nothing has changed, the earlier result is reused, because reflogs expire and branches get deleted.
  const isAsCaptured = !hasChildRun && last && !last.doubt && last.head === head && last.tree === work.tree;
  const own: OwnWork = isAsCaptured
    ? { base: last.base, isHeadForeign: last.isHeadForeign, stranded: [] }
    : await findOwnWork(git, worktree, { tree: work.tree, head, moves });
  const { base } = own;
  const baseTree = base === start.base ? startTree : await git.resolveTree(base);
  const tree = base === start.base ? work.tree : await withoutStaleSubmodules(git, work.tree, baseTree);
  await checkIsNotEmptied(git, worktree, last?.tree ?? baseTree, tree);

  const stash = await stashLeftOut(git, stashes, tree);
  const isAllStashed = stash !== undefined && tree === baseTree;
  const remarks = {
    nested: work.uncarried.sort(),
    leftOut: work.leftOut.slice(0, maxNames),
    doubt:
      own.doubt ??
      (isAllStashed
        ? `The child left all its work in a stash. Run "git stash apply ${stash}" in ${worktree.path}, or resume the child.`
        : undefined),
    isHeadForeign: own.isHeadForeign,
    isBaseUnknown: own.isBaseUnknown,
    stash,
  };

  const found = { base, tree, head, ...remarks };
  if (last && Object.entries(found).every(([name, value]) => `${last[name as keyof Capture]}` === `${value}`))
    return undefined;

  // If there is nothing to keep, no ref is created, so the repository stays unchanged.
  const kept = [
    base,
    head,
    ...(await tipLeftBehind(git, worktree, moves)),
    ...own.stranded.map(({ commit }) => commit),
    ...stashes,
  ];
  const isUntouched =
    tree === baseTree &&
    kept.every((each) => each === worktree.base) &&
    !worktree.isSnapshot &&
    captures.length === 0;
  const [files, commit, marked] = await allOf([
    changesBetween(git, base, tree),
    isUntouched ? base : keep(git, worktree, tree, kept),
    mayHaveMarkers(worktree) ? markedFiles(git, base, tree) : [],
    writePatch(git, base, tree, patchPath),
  ]);

  const submodules = files.filter(({ kind }) => kind === "submodule").map(({ path }) => path);
  const stranded = own.stranded.length > 0 ? own.stranded : undefined;
  return { ...found, stranded, baseTree, commit, patchPath, changes: sizeOf(files), submodules, marked };
}

const maxNames = 20;

/** Returns the tip of the worktree's branch if the child has left it. An unsaved tip would later look like new work. */
async function tipLeftBehind(git: Git, { branch }: Worktree, moves: HeadMove[]): Promise<string[]> {
  const hasLeft = moves.some(({ type }) => type === "switched" || type === "rebaseStarted");
  const tip = hasLeft && (await git.findCommit(`refs/heads/${branch}`));
  return tip ? [tip] : [];
}

function mayHaveMarkers(worktree: Worktree): boolean {
  const isMerging = existsSync(join(gitDirectoryOf(worktree), "MERGE_HEAD"));
  return isMerging || worktree.movedAt > 0 || worktree.phase.state === "moving";
}

/** Throws if the folder was emptied. `rm -rf *` leaves `.git` there, and the patch would delete the whole project. */
async function checkIsNotEmptied(git: Git, { path }: Worktree, before: string, tree: string): Promise<void> {
  if ((await readdir(path)).some((name) => !name.startsWith("."))) return;

  const removed = (await entriesBetween(git, before, tree)).filter(({ mode }) => mode === absentMode);
  if (removed.length > 1) throw new LanesError("worktree_failed", "the worktree's folder has been emptied");
}

/** Returns the newest stash whose changes the files lack. A conflicting one is skipped: it may have been resolved. */
async function stashLeftOut(git: Git, stashes: string[], tree: string): Promise<string | undefined> {
  for (const stash of stashes) {
    const [base, theirs] = await Promise.all([git.resolveTree(`${stash}^`), git.resolveTree(stash)]);
    const merged = await mergeTrees(git, { base, ours: tree, theirs });
    if (merged.conflicts.length === 0 && merged.tree !== tree) return stash;

    const untracked = await git.findCommit(`${stash}^3`);
    const differences = untracked ? await entriesBetween(git, await git.resolveTree(untracked), tree) : [];
    if (differences.some(({ mode }) => mode === absentMode)) return stash;
  }
  return undefined;
}

async function keep(git: Git, worktree: Worktree, tree: string, parents: string[]): Promise<string> {
  const commit = await git.commitTree(tree, parents, `Handoff of ${worktree.branch}`);
  await pin(git, worktree, String(worktree.captures.length + 1), commit);
  return commit;
}

/** Writes the patch, and verifies that it turns `base` into `tree`. Only git reads it, so its size costs no memory. */
async function writePatch(git: Git, base: string, tree: string, patchPath: string): Promise<void> {
  const draft = `${patchPath}.partial`;
  await mkdir(dirname(draft), { recursive: true, mode: 0o700 });

  await withScratchIndex(git, async (proof) => {
    // `git apply` fails on a rename if a file or a link has replaced a folder, or a folder has replaced one of them.
    const names = new Set(await namesBetween(git, base, tree));
    const hasTypeChange = [...names].some((name) => foldersOf(name).some((folder) => names.has(folder)));
    const format = ["--patch", "--binary", "--full-index", ...diffOptions];
    if (hasTypeChange) format.push("--no-renames");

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
  await allOf([flush(dirname(patchPath)), flush(dirname(dirname(patchPath)))]);
}

/** Lists what set-up has changed since the worktree held the tree `before`, so that captures can leave it out. */
export async function listSetupFiles(git: Git, worktree: RefOwner, before: string): Promise<SetupFiles> {
  const [{ tree: after, uncarried }, ignored] = await Promise.all([readWorkingTree(git), ignoredPaths(git)]);
  return pinSetupFiles(git, worktree, { before, after, ignored: [...ignored, ...uncarried] });
}

export const setupRefPrefix = "setup-";

export async function pinSetupFiles(git: Git, worktree: RefOwner, files: SetupFiles): Promise<SetupFiles> {
  if (files.before === files.after) return files;

  for (const side of ["before", "after"] as const)
    await pin(git, worktree, setupRefPrefix + side, files[side]);
  return files;
}
