import { existsSync } from "node:fs";
import { copyFile, mkdtemp, readdir, rm, stat, utimes } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ifMissing } from "../../protocol/errors.ts";
import { Git } from "./git.ts";

export const gitlinkMode = "160000";

/** Lends a git that has an empty index of its own, so that no real one is touched. */
export async function withScratchIndex<Value>(
  git: Git,
  work: (git: Git, index: string) => Promise<Value>,
): Promise<Value> {
  const folder = await mkdtemp(join(tmpdir(), "pi-lanes-index-"));
  try {
    const index = join(folder, "index");
    return await work(git.with({ index }), index);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

export interface WorkingTree {
  tree: string;
  /** Nested repositories, and submodules with files of their own, whose content is not in the tree. */
  uncarried: string[];
}

/** Writes everything in a checkout that git does not ignore as a tree object. Changes nothing there. */
export function readWorkingTree(checkout: Git, excluded: string[] = []): Promise<WorkingTree> {
  return withScratchIndex(checkout, async (git, index) => {
    await copyIndex(checkout, git, index);

    // Each record is "? path" for an untracked file, or "tag mode id stage\tpath".
    const listing = await git.records("ls-files", "-z", "-v", "--stage", "--others", "--exclude-standard");
    const nested = listing.filter((record) => /^\? .*\/$/s.test(record)).map((record) => record.slice(2, -1));
    const submodules = pathsOf(listing.filter((record) => record.startsWith(gitlinkMode, 2)));

    await unhideFiles(git, listing);
    const pathspecs = [".", ...[...excluded, ...nested].map((path) => `:(exclude,literal)${path}`)];
    await git.run("add", "--all", "--sparse", "--", ...pathspecs);

    const uncarried = [...nested];
    for (const path of submodules) if (await holdsWork(git, path)) uncarried.push(path);
    return { tree: await git.line("write-tree"), uncarried };
  });
}

function pathsOf(records: string[]): string[] {
  return records.map((record) => record.slice(record.indexOf("\t") + 1));
}

/** The copy spares git reading every file, and keeps files that were added in spite of being ignored. */
async function copyIndex(checkout: Git, scratch: Git, copy: string): Promise<void> {
  const original = await checkout.line("rev-parse", "--path-format=absolute", "--git-path", "index");
  const written = (await stat(original).catch(ifMissing))?.mtimeMs;

  if (written === undefined) {
    await scratch.run("read-tree", "HEAD");
  } else {
    // Git rereads a file that is no older than the index. A younger copy would hide edits of that second.
    await copyFile(original, copy);
    await utimes(copy, Math.floor(written / 1000), Math.floor(written / 1000));
  }
}

/** Clears the marks with which an index tells git not to look at a file. */
async function unhideFiles(git: Git, listing: string[]): Promise<void> {
  const assumed = pathsOf(listing.filter((record) => /^[a-z]/.test(record)));
  // One that is marked and absent was left out by a sparse checkout, and has not been deleted.
  const skipped = pathsOf(listing.filter((record) => /^s/i.test(record))).filter((path) =>
    existsSync(join(git.options.cwd, path)),
  );

  for (const [flag, paths] of [
    ["--no-assume-unchanged", assumed],
    ["--no-skip-worktree", skipped],
  ] as const) {
    if (paths.length > 0)
      await git.with({ input: paths.join("\0") }).run("update-index", flag, "-z", "--stdin");
  }
}

async function holdsWork({ options }: Git, submodule: string): Promise<boolean> {
  const cwd = join(options.cwd, submodule);
  const names = (await readdir(cwd).catch(ifMissing)) ?? [];
  if (!names.includes(".git")) return names.length > 0;

  const git = new Git({ cwd, owner: options.owner, signal: options.signal });
  const changes = await git.run("status", "--porcelain", "--untracked-files=normal");
  const unpushed = await git.run("rev-list", "--max-count=1", "--all", "--not", "--remotes", "--tags");
  return changes !== "" || unpushed !== "";
}
