import { existsSync } from "node:fs";
import { copyFile, mkdtemp, readdir, rm, stat, utimes } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { ifMissing } from "../../base/errors.ts";
import { forEachFile } from "../../platform/disk.ts";
import { Git } from "./git.ts";
import { caseless, foldersOf, type GitPath, nameList, namesIn, textOf } from "./names.ts";

// Reading a checkout's files into a tree object, without touching its index.

export const gitlinkMode = "160000";
export const absentMode = "000000";

/** Lends a git that has an empty index of its own. */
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
  /** New files that are not in the tree only because of the person's own ignore rules. */
  leftOut: string[];
}

/**
 * All in a checkout that git does not ignore, but for the untracked files that are excluded. The user's own ignore
 * rules do not take a file out that an `earlier` tree has.
 */
export function readWorkingTree(
  checkout: Git,
  isExcluded: (name: GitPath) => boolean | Promise<boolean> = () => false,
  earlier?: string,
): Promise<WorkingTree> {
  return withTrackedFiles(checkout, async (git, submodules) => {
    await followCaseRenames(git);
    const found = await git.names(...untrackedListing);
    const excluded = await forEachFile(found, async (name) => isExcluded(name));
    const untracked = found.filter((_, index) => !excluded[index]);

    const ignored = new Set(await ignoredAmong(git, untracked));
    const known =
      earlier && ignored.size > 0 ? await git.names("ls-tree", "-r", "-z", "--name-only", earlier) : [];
    const leftOut = ignored.difference(new Set(known));
    const wanted = untracked.filter((name) => !leftOut.has(name));
    await addFiles(
      git,
      wanted.filter((name) => !name.endsWith("/")),
    );

    const uncarried = wanted.filter((name) => name.endsWith("/")).map((name) => textOf(name).slice(0, -1));
    for (const path of submodules) if (await holdsWork(git, path)) uncarried.push(path);
    return { tree: await git.line("write-tree"), uncarried, leftOut: [...leftOut].map(textOf) };
  });
}

const untrackedListing = ["ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"];

/** Where the file system ignores case, git takes `foo` for the tracked `Foo`. This drops the old name from the index. */
async function followCaseRenames(git: Git): Promise<void> {
  // In the user's own checkout such a difference may be years old.
  if (!git.options.gitDirectory || !existsSync(join(git.options.cwd, ".GIT"))) return;

  const [tracked, found] = await Promise.all([
    git.names("ls-files", "-z"),
    mindingCase(git).names(...untrackedListing),
  ]);
  const byCaseless = new Map(tracked.map((name) => [caseless(name), name]));
  const spellings = new Set(tracked.flatMap((name) => [name, ...foldersOf(name)]));

  // If the project has both spellings, they were one folder from the start.
  const isRenamed = (name: GitPath, old: GitPath): boolean => {
    const olds = [old, ...foldersOf(old)];
    const outermost = [name, ...foldersOf(name)].findLast((each, index) => each !== olds[index]);
    return outermost !== undefined && !spellings.has(outermost);
  };
  const renames = found.flatMap((name) => {
    const old = byCaseless.get(caseless(name));
    return old && isRenamed(name, old) ? { name, old } : [];
  });
  await respell(
    git,
    renames.map(({ old }) => old),
    renames.map(({ name }) => name),
  );
}

async function respell(git: Git, olds: GitPath[], names: GitPath[]): Promise<void> {
  if (olds.length > 0)
    await mindingCase(git)
      .with({ input: nameList(olds) })
      .run("update-index", "--force-remove", "-z", "--stdin");
  await addFiles(olds.length > 0 ? mindingCase(git) : git, names);
}

function mindingCase(git: Git): Git {
  return git.with({ config: [...(git.options.config ?? []), "core.ignoreCase=false"] });
}

/**
 * The tracked files of a checkout with the `present` ones, ignored or not, and without the `misspelt` ones, which exist
 * only in another case. It never walks the untracked folders.
 */
export function readTrackedTree(checkout: Git, present: GitPath[], misspelt: GitPath[]): Promise<string> {
  return withTrackedFiles(checkout, async (git) => {
    await respell(git, misspelt, present);
    return git.line("write-tree");
  });
}

async function ignoredAmong(git: Git, names: GitPath[]): Promise<GitPath[]> {
  if (names.length === 0) return [];

  // The prefix keeps a name that starts with a colon from being read as a pattern.
  const input = nameList(names.map((name) => `./${name}`));
  const { output } = await git.with({ input }).ask("check-ignore", "--no-index", "-z", "--stdin");
  return namesIn(output).map((name) => name.slice(2));
}

/** Tells whether a path is one of these, or lies in one. */
export function coveredBy(paths: string[]): (path: string) => boolean {
  const covering = new Set(paths.map((path) => path.replace(/\/$/, "")));
  const isCovered = (path: string): boolean =>
    path !== "." && path !== "/" && (covering.has(path) || isCovered(dirname(path)));
  return (path) => isCovered(path.replace(/\/$/, ""));
}

async function addFiles(git: Git, names: GitPath[]): Promise<void> {
  if (names.length === 0) return;
  await git
    .with({ input: nameList(names) })
    .run("update-index", "--add", "--remove", "--replace", "-z", "--stdin");
}

function withTrackedFiles<Value>(
  checkout: Git,
  work: (git: Git, submodules: string[]) => Promise<Value>,
): Promise<Value> {
  return withScratchIndex(checkout, async (git, index) => {
    await copyIndex(checkout, git, index);

    // Each record is "tag mode id stage\tpath". Nearly all are ordinary, and are not worth splitting off.
    const update = (): Promise<string> => git.run("add", "--update", "--sparse");
    const [listing] = await Promise.all([git.bytes("ls-files", "-z", "-v", "--stage"), update()]);
    const special = listing.toString("latin1").match(/(?<=^|\0)(?:[a-zS] |. 160000 )[^\0]*/g) ?? [];

    if (await unhideFiles(git, special)) await update();
    const submodules = namesOf(special.filter((record) => record.startsWith(gitlinkMode, 2)));
    return work(git, submodules.map(textOf));
  });
}

function namesOf(records: string[]): GitPath[] {
  return records.map((record) => record.slice(record.indexOf("\t") + 1));
}

/** The copy spares git reading every file, and keeps files that were added in spite of being ignored. */
async function copyIndex(checkout: Git, scratch: Git, copy: string): Promise<void> {
  const directory = checkout.options.gitDirectory ?? (await checkout.line("rev-parse", "--absolute-git-dir"));
  const original = join(directory, "index");
  const written = (await stat(original).catch(ifMissing))?.mtimeMs;

  if (written === undefined) {
    await scratch.run("read-tree", "HEAD");
  } else {
    // Git rereads a file that is no older than the index. A younger copy would hide edits of that second.
    await copyFile(original, copy);
    await utimes(copy, Math.floor(written / 1000), Math.floor(written / 1000));
  }
}

/** Clears the marks with which an index tells git not to look at a file. Returns whether there were any. */
async function unhideFiles(git: Git, records: string[]): Promise<boolean> {
  const assumed = namesOf(records.filter((record) => /^[a-z]/.test(record)));
  // One that is marked and absent was left out by a sparse checkout, and has not been deleted.
  const skipped = namesOf(records.filter((record) => /^s/i.test(record))).filter((name) =>
    existsSync(join(git.options.cwd, textOf(name))),
  );

  for (const [flag, names] of [
    ["--no-assume-unchanged", assumed],
    ["--no-skip-worktree", skipped],
  ] as const) {
    if (names.length > 0)
      await git.with({ input: nameList(names) }).run("update-index", flag, "-z", "--stdin");
  }
  return assumed.length + skipped.length > 0;
}

async function holdsWork({ options }: Git, submodule: string): Promise<boolean> {
  const cwd = join(options.cwd, submodule);
  const names = (await readdir(cwd).catch(ifMissing)) ?? [];
  if (!names.includes(".git")) return names.length > 0;

  const git = new Git({ cwd, env: options.env, owner: options.owner, signal: options.signal });
  const changes = await git.run("status", "--porcelain", "--untracked-files=normal");
  const unpushed = await git.run("rev-list", "--max-count=1", "--all", "--not", "--remotes", "--tags");
  return changes !== "" || unpushed !== "";
}
