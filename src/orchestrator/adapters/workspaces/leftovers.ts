import { lstat, mkdir, readdir, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import { hasCode } from "../../../base/errors.ts";
import { duplicate, forEachFile } from "../../../platform/disk.ts";
import { contentsIn } from "../../domain/worktree-phase.ts";
import type { Worktree } from "../../domain/worktree-state.ts";
import type { Git } from "../../git/git.ts";
import { type GitPath, placeOf } from "../../git/names.ts";
import { coveredBy } from "../../git/tree.ts";

// These functions find work in a worktree that no capture includes.

/** Returns whether a file has been created or changed since the worktree became ready. */
export async function isChildsWork({ path, phase }: Worktree, name: GitPath): Promise<boolean> {
  // The journal counts whole milliseconds.
  return (await lstat(placeOf(path, name))).ctimeMs >= (contentsIn(phase)?.readyAt ?? 0) + 1;
}

/** Folders that a package manager or a build tool can rebuild. */
const rebuildableFolder =
  /(^|\/)(node_modules|bower_components|__pycache__|\.(venv|tox|nox|gradle|next|nuxt|turbo|svelte-kit|parcel-cache|pnpm-store|terraform|dart_tool|(pytest|mypy|ruff)_cache))\//;
/** One of these files marks any other folder that can be rebuilt. */
const rebuildableMark = /^(.+)\/(CACHEDIR\.TAG|pyvenv\.cfg)$/s;

/** Returns the child's files that are ignored or in a nested repository, except those that can be rebuilt. */
export async function ignoredWork(git: Git, worktree: Worktree): Promise<GitPath[]> {
  const others = ["ls-files", "-z", "--others", "--exclude-standard"];
  const [ignored, untracked] = await Promise.all([git.names(...others, "--ignored"), git.names(...others)]);

  // Git lists a nested repository as a folder, and does not look into it.
  const isInMarked = coveredBy(ignored.flatMap((name) => rebuildableMark.exec(name)?.[1] ?? []));
  const listed = [
    ...ignored.filter((name) => !rebuildableFolder.test(name) && !isInMarked(name)),
    ...untracked.filter((name) => name.endsWith("/")),
  ];
  const names = (
    await forEachFile(listed, async (name) => (name.endsWith("/") ? filesIn(worktree.path, name) : name))
  ).flat();

  const areNew = await forEachFile(names, (name) => isChildsWork(worktree, name));
  return names.filter((_, index) => areNew[index]);
}

async function filesIn(root: string, folder: GitPath): Promise<GitPath[]> {
  const found: GitPath[][] = [];
  for (const entry of await readdir(placeOf(root, folder), "latin1")) {
    const name = join(folder, entry);
    found.push((await lstat(placeOf(root, name))).isDirectory() ? await filesIn(root, name) : [name]);
  }
  return found.flat();
}

export async function moveAside({ path }: Worktree, names: GitPath[], folder: string): Promise<void> {
  await forEachFile(names, async (name) => {
    await mkdir(placeOf(folder, dirname(name)), { recursive: true, mode: 0o700 });
    await rename(placeOf(path, name), placeOf(folder, name)).catch((error: unknown) => {
      // `lanes.worktree.dir` is on another disk, so the file is copied. The original is removed with the worktree.
      if (!hasCode(error, "EXDEV")) throw error;
      return duplicate(placeOf(path, name), placeOf(folder, name));
    });
  });
}

/** Returns a reason if a worktree with unchanged files still holds work in a stash, its index or its reflog. */
export async function findHiddenWork(git: Git, { base, branch }: Worktree): Promise<string | undefined> {
  // If the child called git by its full path, it bypassed the wrapper and used the repository's stash.
  const stashes = await git.run("stash", "list", "--format=%gs");
  if (stashes.includes(` ${branch}:`)) return 'the child stashed changes, which "git stash list" shows';

  const isIndexAs = async (commit: string): Promise<boolean> =>
    (await git.ask("diff-index", "--cached", "--quiet", commit, "--")).yes;
  if (!(await isIndexAs(base)) && !(await isIndexAs("HEAD")))
    return "the child staged changes that are in no file and no commit";

  const input = await git.run("reflog", "show", "--format=%H", "HEAD", "--");
  const stray = await git
    .with({ input })
    .line("rev-list", "--max-count=1", "--stdin", "--not", "--all", base);
  return stray ? `the child made the commit ${stray.slice(0, 12)}, which is on no branch` : undefined;
}
