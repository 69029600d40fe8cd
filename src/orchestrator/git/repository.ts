import { existsSync, statSync } from "node:fs";
import { mkdir, readdir, readFile, realpath, rm, symlink, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import PQueue from "p-queue";
import { hasCode, ifMissing, messageOf } from "../../base/errors.ts";
import { resolveRealPath, sourceMarker } from "../../platform/project.ts";
import type { FolderFinding } from "../domain/worktree-phase.ts";
import type { WorktreePlan } from "../storage/schemas/plans.ts";
import type { Git } from "./git.ts";

export type WorktreePlace = Pick<WorktreePlan, "commonDirectory" | "path">;

/** The refs of an owner are under `refs/BRANCH/`. */
export type RefOwner = Pick<WorktreePlan, "commonDirectory" | "branch">;

/** Returns a worktree's git directory. Git names it after the worktree's folder, and our folder names are unique. */
export function gitDirectoryOf({ commonDirectory, path }: WorktreePlace): string {
  return join(commonDirectory, "worktrees", basename(path));
}

/** Returns whether the file system stores modes. If it does not, it shows git's own plain files as executable. */
export function keepsModes(checkout: string): boolean {
  const link = statSync(join(checkout, ".git"), { throwIfNoEntry: false });
  const file = link?.isDirectory()
    ? statSync(join(checkout, ".git", "HEAD"), { throwIfNoEntry: false })
    : link;
  return ((file?.mode ?? 0) & 0o100) === 0;
}

/** Returns a git for the worktree that takes bytes, links and modes as they are, whatever the user has configured. */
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

/** Inspects the worktree's path. A folder counts as the worktree only if git, run in that folder, confirms it. */
export async function findFolder(
  source: Git,
  place: WorktreePlace,
): Promise<{ finding: FolderFinding; cause: string }> {
  const names = await readdir(place.path).catch(ifMissing);
  if (!names) return { finding: "missing", cause: "the folder has been deleted" };
  if (names.length === 0) return { finding: "empty", cause: "the folder has been emptied" };

  try {
    const found = await source.with({ cwd: place.path }).line("rev-parse", "--absolute-git-dir");
    if (found === resolveRealPath(gitDirectoryOf(place))) return { finding: "confirmed", cause: "" };
    return { finding: "foreign", cause: `the folder belongs to the repository ${found}` };
  } catch (error) {
    if (!hasCode(error, "git_failed")) throw error;
    return { finding: "foreign", cause: messageOf(error) };
  }
}

/** Removes the lock that a killed git left. Use it only on our own refs, while none of our commands writes them. */
export async function clearRefLock(
  { commonDirectory }: Pick<WorktreePlace, "commonDirectory">,
  ref: string,
): Promise<void> {
  // Where refs are kept in a reftable, `refs/heads` is a file.
  await rm(join(commonDirectory, `${ref}.lock`)).catch(ifMissing);
}

/** Protects an object from git's garbage collection with a ref that belongs to the worktree. */
export async function pin(git: Git, worktree: RefOwner, name: string, object: string): Promise<void> {
  const ref = `refs/${worktree.branch}/${name}`;
  await clearRefLock(worktree, ref);
  await git.run("update-ref", ref, object);
}

/** Deletes the owner's refs whose names start with the prefix. */
export async function deleteRefs(git: Git, worktree: RefOwner, prefix = ""): Promise<void> {
  const listing = await git.run("for-each-ref", "--format=%(refname)", `refs/${worktree.branch}/${prefix}*`);
  const refs = listing.split("\n").slice(0, -1);
  for (const ref of refs) await clearRefLock(worktree, ref);

  const input = refs.map((ref) => `delete ${ref}\n`).join("");
  if (input) await git.with({ input }).run("update-ref", "--stdin");
}

/** Rejects if the user has locked or moved the worktree. Pi Lanes must then leave it alone. */
export async function checkIsOurs(place: WorktreePlace): Promise<void> {
  const read = async (name: string): Promise<string | undefined> =>
    (await readFile(join(gitDirectoryOf(place), name), "utf8").catch(ifMissing))?.trim();

  // Git locks a worktree while it makes it.
  const lock = await read("locked");
  if (lock !== undefined && lock !== "initializing")
    throw new Error('the worktree is locked. Run "git worktree unlock" to unlock it');

  const link = await read("gitdir");
  const home = link && dirname(resolve(gitDirectoryOf(place), link));
  if (!home || !existsSync(home)) return;
  if (!existsSync(place.path) || (await realpath(home)) !== (await realpath(place.path)))
    throw new Error(`the worktree has been moved to ${home}`);
}

/** Git fails if it reads a half-written entry in its list of worktrees, so the quick steps that use it are queued. */
export const worktreeListQueue = new PQueue({ concurrency: 1 });

/** Creates a worktree without files, on a branch or detached. Deletes whatever is at its path. */
export async function addWorktree(
  source: Git,
  place: WorktreePlace,
  { head, branch, projectRoot }: { head: string; branch?: string; projectRoot: string },
): Promise<void> {
  await deleteWorktree(place);
  await mkdir(dirname(place.path), { recursive: true, mode: 0o700 });

  if (branch) await clearRefLock(place, `refs/heads/${branch}`);
  const target = branch ? ["--no-track", "-B", branch] : ["--detach"];
  // A capture needs the reflog of the worktree's `HEAD` to tell the child's commits from other commits.
  const logging = source.with({ config: ["core.logAllRefUpdates=true"] });
  await worktreeListQueue.add(() =>
    logging.run("worktree", "add", "--no-checkout", ...target, place.path, head),
  );
  await writeFile(join(gitDirectoryOf(place), sourceMarker), projectRoot);

  // git-crypt looks for its keys in each worktree's own git directory.
  const keys = join(place.commonDirectory, "git-crypt");
  if (existsSync(keys))
    await symlink(join("..", "..", "git-crypt"), join(gitDirectoryOf(place), "git-crypt"));
}

/** Deletes a worktree without git, which refuses a half-made one. `git worktree prune` could affect the user's own. */
export async function deleteWorktree(place: WorktreePlace): Promise<void> {
  await checkIsOurs(place);
  await rm(place.path, { recursive: true, force: true });
  await worktreeListQueue.add(() => rm(gitDirectoryOf(place), { recursive: true, force: true }));
}
