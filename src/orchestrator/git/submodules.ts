import { existsSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { hasCode, messageOf } from "../../base/errors.ts";
import type { Git } from "./git.ts";
import { entriesBetween, overlay } from "./merge.ts";
import { textOf } from "./names.ts";
import { gitlinkMode } from "./tree.ts";

// A worktree gets a clone of each submodule that the checkout has. The clone is made from the checkout's local copy.

/** The commit at which we left a submodule. It is a remote branch, so it never looks like the child's unpushed work. */
const recordedRef = "refs/remotes/pi-lanes/recorded";

/** Returns a git for a repository that is nested in the work tree of `outer`. */
function gitInside(outer: Git, path: string): Git {
  const cwd = join(outer.options.cwd, path);
  return outer.with({ cwd, gitDirectory: undefined, index: undefined, config: undefined, input: undefined });
}

/** Checks out each submodule at the commit that a tree records. Returns a notice for each one that failed. */
export async function checkOutSubmodules(source: Git, git: Git, tree: string): Promise<string[]> {
  if (!existsSync(join(git.options.cwd, ".gitmodules"))) return [];

  const records = await git.records("ls-tree", "-r", "-d", "-z", tree);
  const problems: string[] = [];

  for (const record of records.filter((each) => each.startsWith(gitlinkMode))) {
    const [, commit = "", path = ""] = /^\d+ commit (\w+)\t(.*)/s.exec(record) ?? [];
    const [original, own] = [gitInside(source, path), gitInside(git, path)];
    // The user has not checked this submodule out, or a sparse checkout leaves it out.
    if (!existsSync(join(original.options.cwd, ".git")) || !existsSync(own.options.cwd)) continue;

    const isNew = !existsSync(join(own.options.cwd, ".git"));
    try {
      if (isNew || (await isUnmoved(own))) await checkOut(original, own, commit, isNew);
      problems.push(...(await checkOutSubmodules(original, own, "HEAD")));
    } catch (error) {
      if (!hasCode(error, "git_failed")) throw error;
      if (isNew) await rm(own.options.cwd, { recursive: true }).then(() => mkdir(own.options.cwd));
      problems.push(`The submodule ${path} could not be checked out in the worktree: ${messageOf(error)}`);
    }
  }
  return problems;
}

async function checkOut(original: Git, own: Git, commit: string, isNew: boolean): Promise<void> {
  const from = original.options.cwd;
  if (isNew) await own.run("clone", "--quiet", "--no-checkout", "--origin=origin", "--", from, ".");

  const origin = (await original.ask("config", "remote.origin.url")).output.toString().trim();
  if (!(await own.findCommit(commit))) {
    const remote = (await original.findCommit(commit)) ? from : origin || from;
    await own.run("fetch", "--quiet", "--", remote, commit);
  }
  await own.run("checkout", "--quiet", "--detach", commit);
  await own.run("update-ref", recordedRef, commit);

  // Otherwise a push from the worktree would land in the user's copy.
  const change = origin ? ["origin", "--", origin] : ["--push", "origin", "none"];
  if (isNew) await own.run("remote", "set-url", ...change);
}

async function isUnmoved(own: Git): Promise<boolean> {
  if (!existsSync(join(own.options.cwd, ".git"))) return false;
  const [head, recorded] = await Promise.all([own.findCommit("HEAD"), own.findCommit(recordedRef)]);
  return head === recorded;
}

/** Drops changes to submodules that the child never moved. A rebase or a merge does not update their folders. */
export async function withoutStaleSubmodules(git: Git, tree: string, baseTree: string): Promise<string> {
  const stale: string[] = [];
  for (const { name, mode, formerMode } of await entriesBetween(git, baseTree, tree))
    if (mode === gitlinkMode && formerMode === gitlinkMode && (await isUnmoved(gitInside(git, textOf(name)))))
      stale.push(name);
  return overlay(git, tree, baseTree, stale);
}
