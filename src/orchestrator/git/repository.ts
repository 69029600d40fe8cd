import { existsSync, statSync } from "node:fs";
import { readdir, readFile, realpath, rm } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { hasCode, ifMissing, messageOf } from "../../base/errors.ts";
import { realPathOf } from "../../platform/project.ts";
import type { FolderFinding } from "../domain/worktree-phase.ts";
import type { WorktreePlan } from "../storage/schemas/plans.ts";
import type { Git } from "./git.ts";

// Where a worktree of ours stands in its repository.

export type WorktreePlace = Pick<WorktreePlan, "commonDirectory" | "path">;

/** Its refs lie under `refs/BRANCH/`. */
export type RefOwner = Pick<WorktreePlan, "commonDirectory" | "branch">;

/** Git names it after the worktree's folder, and ours are unique. */
export function gitDirectoryOf({ commonDirectory, path }: WorktreePlace): string {
  return join(commonDirectory, "worktrees", basename(path));
}

/** Git writes these files without an executable bit. A file system that shows one keeps no modes. */
export function keepsModes(checkout: string): boolean {
  const link = statSync(join(checkout, ".git"), { throwIfNoEntry: false });
  const file = link?.isDirectory()
    ? statSync(join(checkout, ".git", "HEAD"), { throwIfNoEntry: false })
    : link;
  return ((file?.mode ?? 0) & 0o100) === 0;
}

/** A git for the worktree, which takes its bytes, links and modes as they are, whatever is configured. */
export function worktreeGit(source: Git, worktree: WorktreePlace): Git {
  return source.with({
    cwd: worktree.path,
    gitDirectory: gitDirectoryOf(worktree),
    config: [
      "core.autocrlf=false",
      "core.eol=lf",
      "core.attributesFile=/dev/null",
      "core.symlinks=true",
      "merge.default=text",
      `core.fileMode=${keepsModes(worktree.path)}`,
    ],
  });
}

/** A folder counts as the worktree only if git, asked in that folder, says so. */
export async function findFolder(
  source: Git,
  place: WorktreePlace,
): Promise<{ finding: FolderFinding; cause: string }> {
  const names = await readdir(place.path).catch(ifMissing);
  if (!names) return { finding: "missing", cause: "it has been deleted" };
  if (names.length === 0) return { finding: "empty", cause: "it has been emptied" };

  try {
    const found = await source.with({ cwd: place.path }).line("rev-parse", "--absolute-git-dir");
    if (found === realPathOf(gitDirectoryOf(place))) return { finding: "confirmed", cause: "" };
    return { finding: "foreign", cause: `it belongs to the repository ${found}` };
  } catch (error) {
    if (!hasCode(error, "git_failed")) throw error;
    return { finding: "foreign", cause: messageOf(error) };
  }
}

/** A git that was killed leaves its lock behind. Only for our own refs, while no git of ours is at them. */
export async function clearRefLock(
  { commonDirectory }: Pick<WorktreePlace, "commonDirectory">,
  ref: string,
): Promise<void> {
  // Where refs are kept in a reftable, `refs/heads` is a file.
  await rm(join(commonDirectory, `${ref}.lock`)).catch(ifMissing);
}

/** Keeps an object from git's garbage collection, under a ref of the worktree's own. */
export async function pin(git: Git, worktree: RefOwner, name: string, object: string): Promise<void> {
  const ref = `refs/${worktree.branch}/${name}`;
  await clearRefLock(worktree, ref);
  await git.run("update-ref", ref, object);
}

/** Lets go of what is held under names that start so. */
export async function deleteRefs(git: Git, worktree: RefOwner, prefix = ""): Promise<void> {
  const listing = await git.run("for-each-ref", "--format=%(refname)", `refs/${worktree.branch}/${prefix}*`);
  const refs = listing.split("\n").slice(0, -1);
  for (const ref of refs) await clearRefLock(worktree, ref);

  const input = refs.map((ref) => `delete ${ref}\n`).join("");
  if (input) await git.with({ input }).run("update-ref", "--stdin");
}

/** Rejects if the person has locked the worktree or moved it, and so made it theirs. */
export async function checkIsOurs(place: WorktreePlace): Promise<void> {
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
