import { constants, existsSync } from "node:fs";
import { cp, glob, lstat, readlink, realpath, rm, symlink } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import { ifMissing } from "../../base/errors.ts";
import { readWorktreeSettings, type Scope } from "../../config/settings.ts";
import { trustWithin } from "../../config/trust.ts";
import { isWithin, shortHash } from "../../platform/project.ts";
import type { Command } from "../ports/executor.ts";
import type { WorktreeSettings } from "../ports/workspace.ts";
import type { Git } from "./git.ts";
import { coveredBy } from "./tree.ts";

// A new worktree is set up in two steps: ignored files are copied into it, and then the set-up command runs.

const defaultSetupTimeoutMs = 10 * 60_000;

/** Copies the ignored files that match the patterns from the checkout. The worktree already has the other files. */
export async function copyIgnored(source: Git, worktree: string, patterns: string[] = []): Promise<void> {
  const checkout = source.options.cwd;
  const matches = await Array.fromAsync(glob(patterns, { cwd: checkout, exclude: [".git"] }));
  if (matches.length === 0) return;

  // A matched folder may contain ignored files, and a matched file may be inside an ignored folder.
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

/** Copies a path, and rewrites links that lead into the checkout. Otherwise the child could write there. */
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

/** Returns the paths that an ignore pattern matches. A folder ends in a slash, and stands for all its contents. */
export async function ignoredPaths(git: Git): Promise<string[]> {
  const options = ["--porcelain", "-z", "--no-renames", "--ignored=matching", "--untracked-files=all"];
  const records = await git.records("status", ...options, "--ignore-submodules=all");
  return records.filter((record) => record.startsWith("!! ")).map((record) => record.slice(3));
}

/** Returns a digest that changes with the set-up settings, or `undefined` if there is no set-up. */
export function setupDigest({ setup, copy = [] }: WorktreeSettings): string | undefined {
  return setup || copy.length > 0 ? shortHash(JSON.stringify([setup, copy])) : undefined;
}

/** Reads the worktree settings. `skipsHook` says that the hook will not run because the project is not trusted. */
export async function readSetup(
  source: Git,
  scope: Scope,
  commonDirectory: string,
): Promise<WorktreeSettings & { skipsHook: boolean }> {
  const { cwd } = source.options;
  const query = ["config", "-z", "--type=path", "--get-regexp", "^(core\\.hookspath|hook\\..*\\.event)$"];
  const [settings, { output }] = await Promise.all([
    readWorktreeSettings(scope, cwd),
    source.with({ hasHooks: true }).ask(...query),
  ]);

  const config = output
    .toString()
    .split("\0")
    .map((record) => record.split("\n"));
  const hooks = resolve(
    cwd,
    config.findLast(([name]) => name === "core.hookspath")?.[1] ?? join(commonDirectory, "hooks"),
  );
  const hasHook =
    existsSync(join(hooks, "post-checkout")) ||
    config.some(([name, value]) => name?.startsWith("hook.") && value === "post-checkout");
  const isTrusted = hasHook && (await trustWithin(scope, cwd));
  return { ...settings, hooks: isTrusted ? hooks : undefined, skipsHook: hasHook && !isTrusted };
}

/** Calls the hook as `git worktree add` does: the previous commit is all zeros, and 1 means a whole checkout. */
const hookCall = `git -c core.hooksPath="$PI_LANES_HOOKS" hook run --ignore-missing post-checkout -- "$(git rev-parse HEAD | tr 1-9a-f 000000000000000)" "$(git rev-parse HEAD)" 1 || exit`;

export function setupCommand(
  { setup, hooks, setupTimeoutMs = defaultSetupTimeoutMs }: WorktreeSettings,
  source: string,
  { env, ...where }: Omit<Command, "text">,
): Command | undefined {
  const text = [hooks && hookCall, setup].filter(Boolean).join("\n");
  const own = { PI_LANES_SOURCE: source, ...(hooks && { PI_LANES_HOOKS: hooks }) };
  return text ? { ...where, text, env: { ...env, ...own }, timeoutMs: setupTimeoutMs } : undefined;
}
