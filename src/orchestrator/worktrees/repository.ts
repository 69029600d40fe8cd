import { existsSync } from "node:fs";
import { readFile, realpath, rm, stat } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { ifMissing } from "../../protocol/errors.ts";
import type { WorktreePlan } from "../store/plans.ts";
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
      "merge.default=text",
      `core.fileMode=${keepsModes}`,
    ],
  });
}

/** A git that was killed leaves its lock behind. Only for our own refs, while no git of ours is at them. */
export async function clearRefLock(
  { commonDirectory }: Pick<Place, "commonDirectory">,
  ref: string,
): Promise<void> {
  // Where refs are kept in a reftable, `refs/heads` is a file.
  await rm(join(commonDirectory, `${ref}.lock`)).catch(ifMissing);
}

/** Keeps an object from git's garbage collection, under a ref of the worktree's own. */
export async function hold(git: Git, worktree: WorktreePlan, name: string, object: string): Promise<void> {
  const ref = `refs/${worktree.branch}/${name}`;
  await clearRefLock(worktree, ref);
  await git.run("update-ref", ref, object);
}

/** Lets go of what is held under names that start so. */
export async function letGo(git: Git, worktree: WorktreePlan, prefix = ""): Promise<void> {
  const listing = await git.run("for-each-ref", "--format=%(refname)", `refs/${worktree.branch}/${prefix}*`);
  const refs = listing.split("\n").slice(0, -1);
  for (const ref of refs) await clearRefLock(worktree, ref);

  const input = refs.map((ref) => `delete ${ref}\n`).join("");
  if (input) await git.with({ input }).run("update-ref", "--stdin");
}

/** Rejects if the person has locked the worktree or moved it, and so made it theirs. */
export async function checkIsOurs(place: Place): Promise<void> {
  const read = async (name: string): Promise<string | undefined> =>
    (await readFile(join(gitDirectoryOf(place), name), "utf8").catch(ifMissing))?.trim();

  // Git locks a worktree while it makes it.
  const lock = await read("locked");
  if (lock !== undefined && lock !== "initializing")
    throw new Error('it is locked, until "git worktree unlock"');

  const link = await read("gitdir");
  const home = link && dirname(resolve(gitDirectoryOf(place), link));
  if (
    home &&
    existsSync(home) &&
    !(existsSync(place.path) && (await realpath(home)) === (await realpath(place.path)))
  )
    throw new Error(`it has been moved to ${home}`);
}
