import { lstat, mkdir, rename } from "node:fs/promises";
import { dirname } from "node:path";
import { forEachFile } from "../disk.ts";
import type { Worktree } from "../store/worktree-state.ts";
import type { Git } from "./git.ts";
import { type Name, placeOf } from "./names.ts";

// What a worktree can hold that no capture does.

/** Ignored files that have been made or changed since the worktree was ready. */
export async function ignoredWork(git: Git, { path, readyAt = 0 }: Worktree): Promise<Name[]> {
  const names = await git.names("ls-files", "-z", "--others", "--ignored", "--exclude-standard");
  const changedAt = await forEachFile(names, async (name) => (await lstat(placeOf(path, name))).ctimeMs);

  // The journal counts whole milliseconds.
  return names.filter((_, index) => (changedAt[index] ?? Infinity) >= readyAt + 1);
}

export async function moveAside({ path }: Worktree, names: Name[], folder: string): Promise<void> {
  await forEachFile(names, async (name) => {
    await mkdir(placeOf(folder, dirname(name)), { recursive: true, mode: 0o700 });
    await rename(placeOf(path, name), placeOf(folder, name));
  });
}

/** Why a worktree whose files are as they began may still hold work, if it may. */
export async function workOutOfSight(git: Git, { base, branch }: Worktree): Promise<string | undefined> {
  const stashes = await git.run("stash", "list", "--format=%gs");
  if (stashes.includes(` ${branch}:`)) return 'its child stashed changes, which "git stash list" shows';

  const input = await git.run("reflog", "show", "--format=%H", "HEAD", "--");
  const stray = await git
    .with({ input })
    .line("rev-list", "--max-count=1", "--stdin", "--not", "--all", base);
  return stray ? `its child made the commit ${stray.slice(0, 12)}, which is on no branch` : undefined;
}
