import { mkdir, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import PQueue from "p-queue";
import { sourceMarker } from "../../protocol/project.ts";
import type { Worktree } from "../store/state.ts";
import type { Git } from "./git.ts";
import { clearRefLock, gitDirectoryOf, worktreeGit } from "./repository.ts";

/** Git fails on meeting a half-written entry in its list of worktrees. Only this quick part takes turns. */
const registry = new PQueue({ concurrency: 1 });

/** Makes a worktree, or makes it again as it was last captured. Whatever is at its path is lost. */
export async function makeWorktree(source: Git, worktree: Worktree, projectRoot: string): Promise<void> {
  const { path, branch, base } = worktree;
  await deleteFolders(worktree);
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });

  const capture = worktree.captures.at(-1);
  const head = (await source.commitOf(`refs/heads/${branch}`)) ?? capture?.head ?? base;

  await clearRefLock(worktree, `refs/heads/${branch}`);
  await registry.add(() =>
    source.run("worktree", "add", "--no-checkout", "--no-track", "-B", branch, path, head),
  );
  await writeFile(join(gitDirectoryOf(worktree), sourceMarker), projectRoot);

  // A branch that has moved on since the capture is the newer of the two.
  const git = await worktreeGit(source, worktree);
  await git.run("read-tree", "--reset", "-u", capture?.head === head ? capture.tree : head);
}

/** Removes a worktree without asking what it holds. Its branch stays if it has commits that are not saved. */
export async function removeWorktree(source: Git, worktree: Worktree): Promise<void> {
  await deleteFolders(worktree);

  const ref = `refs/heads/${worktree.branch}`;
  const tip = await source.commitOf(ref);
  const saved = worktree.captures.at(-1)?.commit ?? worktree.base;

  if (tip && (await source.ask("merge-base", "--is-ancestor", tip, saved)).yes) {
    await clearRefLock(worktree, ref);
    await registry.add(() => source.run("update-ref", "-d", ref, tip));
  }
}

/** By hand, since git refuses a half-made worktree, and pruning would reach the person's own. */
async function deleteFolders(worktree: Worktree): Promise<void> {
  await rm(worktree.path, { recursive: true, force: true });
  await registry.add(() => rm(gitDirectoryOf(worktree), { recursive: true, force: true }));
}

/** Files that git ignores, and that no capture holds. A folder of them counts as one. */
export async function ignoredFiles(source: Git, worktree: Worktree): Promise<string[]> {
  const git = await worktreeGit(source, worktree);
  return git.records("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory");
}
