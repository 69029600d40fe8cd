import { mkdir, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import PQueue from "p-queue";
import { sourceMarker } from "../../protocol/project.ts";
import type { Worktree } from "../store/worktree-state.ts";
import { mergeBaseOf } from "./applied.ts";
import type { Git } from "./git.ts";
import { mergeTrees } from "./merge.ts";
import { clearRefLock, gitDirectoryOf, type Place, worktreeGit } from "./repository.ts";
import { readWorkingTree } from "./tree.ts";

/** Git fails on meeting a half-written entry in its list of worktrees. Only this quick part takes turns. */
const registry = new PQueue({ concurrency: 1 });

/** Makes a worktree that has no files yet, on a branch or detached. Whatever is at its path is lost. */
export async function addWorktree(
  source: Git,
  place: Place,
  { head, branch, projectRoot }: { head: string; branch?: string; projectRoot: string },
): Promise<void> {
  await deleteWorktree(place);
  await mkdir(dirname(place.path), { recursive: true, mode: 0o700 });

  if (branch) await clearRefLock(place, `refs/heads/${branch}`);
  const target = branch ? ["--no-track", "-B", branch] : ["--detach"];
  await registry.add(() => source.run("worktree", "add", "--no-checkout", ...target, place.path, head));
  await writeFile(join(gitDirectoryOf(place), sourceMarker), projectRoot);
}

/** Makes a child's worktree, or makes it again as it was last captured. Gives the tree that it holds. */
export async function makeWorktree(source: Git, worktree: Worktree, projectRoot: string): Promise<string> {
  const { branch, base } = worktree;
  const capture = worktree.captures.at(-1);
  const head = (await source.commitOf(`refs/heads/${branch}`)) ?? capture?.head ?? base;
  await addWorktree(source, worktree, { head, branch, projectRoot });

  // A branch that has moved on since the capture is the newer of the two.
  const git = await worktreeGit(source, worktree);
  const tree = capture?.head === head ? capture.tree : await git.line("rev-parse", `${head}^{tree}`);
  await git.run("read-tree", "--reset", "-u", tree);
  return tree;
}

/** Removes a worktree without asking what it holds. Its branch stays if it has commits that are not saved. */
export async function removeWorktree(source: Git, worktree: Worktree): Promise<void> {
  await deleteWorktree(worktree);

  const ref = `refs/heads/${worktree.branch}`;
  const tip = await source.commitOf(ref);
  const saved = worktree.captures.at(-1)?.commit ?? worktree.base;

  if (tip && (await source.ask("merge-base", "--is-ancestor", tip, saved)).yes) {
    await clearRefLock(worktree, ref);
    await registry.add(() => source.run("update-ref", "-d", ref, tip));
  }
}

/** By hand, since git refuses a half-made worktree, and pruning would reach the person's own. */
export async function deleteWorktree(place: Place): Promise<void> {
  await rm(place.path, { recursive: true, force: true });
  await registry.add(() => rm(gitDirectoryOf(place), { recursive: true, force: true }));
}

/** Merges the worktree's files onto a newer commit, leaving markers where they conflict, and puts its branch there. */
export async function moveWorktree(source: Git, worktree: Worktree, onto: string): Promise<void> {
  const git = await worktreeGit(source, worktree);
  const ours = await git.line("rev-parse", `${onto}^{tree}`);
  const { tree: theirs } = await readWorkingTree(git, worktree.furnishing?.ignored);
  const { tree } = await mergeTrees(
    git,
    { base: await mergeBaseOf(git, worktree, ours), ours, theirs },
    true,
  );

  // No git of the child's is at work, so a lock is one that a killed git left behind.
  await rm(join(gitDirectoryOf(worktree), "index.lock"), { force: true });
  await git.run("read-tree", "--reset", theirs);
  await git.run("read-tree", "--reset", "-u", tree);

  await clearRefLock(worktree, `refs/heads/${worktree.branch}`);
  await git.run("update-ref", `refs/heads/${worktree.branch}`, onto);
  await git.run("symbolic-ref", "HEAD", `refs/heads/${worktree.branch}`);
  await git.run("read-tree", "--reset", onto);
}
