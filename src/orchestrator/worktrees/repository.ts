import { rm, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { ifMissing } from "../../protocol/errors.ts";
import type { WorktreePlan } from "../store/entries.ts";
import type { Git } from "./git.ts";

// Where a worktree of ours stands in its repository.

export type Place = Pick<WorktreePlan, "commonDirectory" | "path">;

/** Git names it after the worktree's folder, and ours are unique. */
export function gitDirectoryOf({ commonDirectory, path }: Place): string {
  return join(commonDirectory, "worktrees", basename(path));
}

/** A git for the worktree, which takes its bytes, links and modes as they are, whatever is configured. */
export async function worktreeGit(source: Git, worktree: Place): Promise<Git> {
  // Git wrote this file without an executable bit. A file system that shows one keeps no modes.
  const link = await stat(join(worktree.path, ".git")).catch(ifMissing);
  const keepsModes = !link?.isFile() || (link.mode & 0o100) === 0;

  return source.with({
    cwd: worktree.path,
    gitDirectory: gitDirectoryOf(worktree),
    config: [
      "core.autocrlf=false",
      "core.eol=lf",
      "core.attributesFile=/dev/null",
      "core.symlinks=true",
      `core.fileMode=${keepsModes}`,
    ],
  });
}

/** A git that was killed leaves its lock behind. Only for our own refs, while no git of ours is at them. */
export async function clearRefLock({ commonDirectory }: Place, ref: string): Promise<void> {
  await rm(join(commonDirectory, `${ref}.lock`), { force: true });
}
