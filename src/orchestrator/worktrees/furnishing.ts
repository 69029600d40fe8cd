import { constants } from "node:fs";
import { cp, glob, lstat, readlink, realpath, rm, symlink } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import { ifMissing } from "../../protocol/errors.ts";
import { isWithin, shortHash } from "../../protocol/project.ts";
import type { Settings } from "../agents/settings.ts";
import type { Command } from "../command.ts";
import type { Furnishing } from "../store/entries.ts";
import type { WorktreePlan } from "../store/plans.ts";
import type { Git } from "./git.ts";
import { hold } from "./repository.ts";
import { coveredBy, readWorkingTree } from "./tree.ts";

// What makes a fresh worktree ready to work in: the ignored files that it needs, and the set-up command.

export type WorktreeSettings = NonNullable<Settings["worktree"]>;

const defaultSetupTimeoutMs = 10 * 60_000;

/** Copies what the patterns name in the checkout, where git ignores it. The rest is in the worktree already. */
export async function copyIgnored(source: Git, worktree: string, patterns: string[] = []): Promise<void> {
  const checkout = source.options.cwd;
  const matches = await Array.fromAsync(glob(patterns, { cwd: checkout, exclude: [".git"] }));
  if (matches.length === 0) return;

  // A folder that is not ignored itself may hold files that are, and a file may lie in a folder that is.
  const ignored = await ignoredPaths(source);
  const [isIgnored, isNamed] = [coveredBy(ignored), coveredBy(matches)];
  const paths = new Set(
    [...matches.filter(isIgnored), ...ignored.filter(isNamed)].map((path) => join(path, ".")),
  );
  const isInOther = coveredBy([...paths]);

  for (const path of paths) {
    source.options.signal?.throwIfAborted();
    if (!isInOther(dirname(path))) await copyUnshared(checkout, worktree, path);
  }
}

/** A link must not lead back into the checkout, or the child would write there. */
async function copyUnshared(checkout: string, worktree: string, path: string): Promise<void> {
  const original = await realpath(join(checkout, path)).catch(ifMissing);
  if (!original) return;

  const copy = join(worktree, path);
  await cp(original, copy, {
    recursive: true,
    mode: constants.COPYFILE_FICLONE,
    preserveTimestamps: true,
    filter: async (from, to) => {
      const found = await lstat(from);
      if (!found.isSymbolicLink()) return found.isFile() || found.isDirectory();

      const target = resolve(dirname(from), await readlink(from));
      const [home, newHome] = isWithin(original, target) ? [original, copy] : [checkout, worktree];
      await rm(to, { force: true });
      await symlink(
        isWithin(home, target) ? relative(dirname(to), join(newHome, relative(home, target))) || "." : target,
        to,
      );
      return false;
    },
  });
}

/** What an ignore pattern matches. A folder ends in a slash, and stands for all in it. */
async function ignoredPaths(git: Git): Promise<string[]> {
  const options = ["--porcelain", "-z", "--no-renames", "--ignored=matching", "--untracked-files=all"];
  const records = await git.records("status", ...options, "--ignore-submodules=all");
  return records.filter((record) => record.startsWith("!! ")).map((record) => record.slice(3));
}

/** It differs whenever running the set-up again could give another result. With no set-up there is none. */
export function setupDigest({ setup, copy = [] }: WorktreeSettings): string | undefined {
  return setup || copy.length > 0 ? shortHash(JSON.stringify([setup, copy])) : undefined;
}

export function setupCommand(
  { setup, setupTimeoutMs = defaultSetupTimeoutMs }: WorktreeSettings,
  source: string,
  { env, ...where }: Omit<Command, "text">,
): Command | undefined {
  if (!setup) return undefined;
  return { ...where, text: setup, env: { ...env, PI_LANES_SOURCE: source }, timeoutMs: setupTimeoutMs };
}

/** Notes what has been made since the worktree held only `before`, so that captures can leave it out. */
export async function takeStock(git: Git, worktree: WorktreePlan, before: string): Promise<Furnishing> {
  const [{ tree: after, uncarried }, ignored] = await Promise.all([readWorkingTree(git), ignoredPaths(git)]);
  return holdFurnishing(git, worktree, { before, after, ignored: [...ignored, ...uncarried] });
}

export const furnishingRefs = "setup-";

export async function holdFurnishing(
  git: Git,
  worktree: WorktreePlan,
  furnishing: Furnishing,
): Promise<Furnishing> {
  if (furnishing.before === furnishing.after) return furnishing;

  for (const side of ["before", "after"] as const)
    await hold(git, worktree, furnishingRefs + side, furnishing[side]);
  return furnishing;
}
