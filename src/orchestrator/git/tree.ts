import { existsSync } from "node:fs";
import { copyFile, mkdtemp, readdir, rm, stat, utimes } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { ifMissing } from "../../base/errors.ts";
import { forEachFile } from "../../platform/disk.ts";
import { Git } from "./git.ts";
import { caseless, foldersOf, type GitPath, nameList, namesIn, textOf } from "./names.ts";

// These functions read a checkout's files into a tree object without changing the checkout's index.

export const gitlinkMode = "160000";
export const absentMode = "000000";

/** Runs `work` with a git that uses an empty, temporary index. */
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
  /** New files that are missing from the tree only because of the user's personal ignore rules. */
  leftOut: string[];
}

/**
 * Reads every file that git does not ignore, except untracked files for which `isExcluded` is true. The user's personal
 * ignore rules do not remove a file that the `earlier` tree has.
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
    // Git lists a nested repository as a folder.
    const nested = wanted.filter((name) => name.endsWith("/"));
    const files = wanted.filter((name) => !name.endsWith("/"));
    await updateIndex(git, addFlags, files);

    const uncarried = nested.map((name) => textOf(name).slice(0, -1));
    for (const path of submodules) if (await holdsWork(git, path)) uncarried.push(path);
    return { tree: await git.line("write-tree"), uncarried, leftOut: [...leftOut].map(textOf) };
  });
}

const addFlags = ["--add", "--remove", "--replace"];
const untrackedListing = ["ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"];

/** Updates the index after renames that change only case. If the file system ignores case, git misses them. */
async function followCaseRenames(git: Git): Promise<void> {
  // This is only for our worktrees. In the user's own checkout, such a difference may be years old.
  if (!git.options.gitDirectory || !existsSync(join(git.options.cwd, ".GIT"))) return;

  const [tracked, found] = await Promise.all([
    git.names("ls-files", "-z"),
    caseSensitive(git).names(...untrackedListing),
  ]);
  const byCaseless = new Map(tracked.map((name) => [caseless(name), name]));
  const spellings = new Set(tracked.flatMap((name) => [name, ...foldersOf(name)]));

  // If the project tracks both spellings of a folder, they were one folder on disk from the start.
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
  await updateIndex(caseSensitive(git), ["--force-remove"], olds);
  await updateIndex(olds.length > 0 ? caseSensitive(git) : git, addFlags, names);
}

function caseSensitive(git: Git): Git {
  return git.with({ config: [...(git.options.config ?? []), "core.ignoreCase=false"] });
}

/**
 * Reads the tracked files plus the `present` ones, even if those are ignored. Leaves out the `misspelt` ones, which
 * exist only in another case. It never searches untracked folders.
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

/** Returns a function that tells whether a path is one of `paths` or is inside one of them. */
export function coveredBy(paths: string[]): (path: string) => boolean {
  const covering = new Set(paths.map((path) => path.replace(/\/$/, "")));
  const isCovered = (path: string): boolean =>
    path !== "." && path !== "/" && (covering.has(path) || isCovered(dirname(path)));
  return (path) => isCovered(path.replace(/\/$/, ""));
}

async function updateIndex(git: Git, flags: string[], names: GitPath[]): Promise<void> {
  if (names.length > 0)
    await git.with({ input: nameList(names) }).run("update-index", ...flags, "-z", "--stdin");
}

function withTrackedFiles<Value>(
  checkout: Git,
  work: (git: Git, submodules: string[]) => Promise<Value>,
): Promise<Value> {
  return withScratchIndex(checkout, async (git, index) => {
    await copyIndex(checkout, git, index);

    // Each record is "tag mode id stage\tpath". Only submodules and flagged files matter, so the rest is not parsed.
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

/** Copies the index, so that git need not read every file, and ignored files that were added by force stay tracked. */
async function copyIndex(checkout: Git, scratch: Git, copy: string): Promise<void> {
  const directory = checkout.options.gitDirectory ?? (await checkout.line("rev-parse", "--absolute-git-dir"));
  const original = join(directory, "index");
  const written = (await stat(original).catch(ifMissing))?.mtimeMs;

  if (written === undefined) {
    await scratch.run("read-tree", "HEAD");
  } else {
    // Git rereads a file only if it is not older than the index. A newer copy would hide edits from the same second.
    await copyFile(original, copy);
    await utimes(copy, Math.floor(written / 1000), Math.floor(written / 1000));
  }
}

/** Clears the index flags that tell git not to look at a file. Returns whether there were any. */
async function unhideFiles(git: Git, records: string[]): Promise<boolean> {
  const assumed = namesOf(records.filter((record) => /^[a-z]/.test(record)));
  // A flagged file that is missing was left out by a sparse checkout. Nobody has deleted it.
  const skipped = namesOf(records.filter((record) => /^s/i.test(record))).filter((name) =>
    existsSync(join(git.options.cwd, textOf(name))),
  );

  await updateIndex(git, ["--no-assume-unchanged"], assumed);
  await updateIndex(git, ["--no-skip-worktree"], skipped);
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

/** Returns the value of a git attribute for each path. It is `undefined` where no rule mentions the attribute. */
export async function readAttribute(
  git: Git,
  attribute: string,
  paths: GitPath[],
): Promise<(string | undefined)[]> {
  if (paths.length === 0) return [];

  const answers = await git.with({ input: nameList(paths) }).names("check-attr", "-z", "--stdin", attribute);
  return paths
    .map((_, index) => answers[index * 3 + 2])
    .map((value) => (value === "unspecified" ? undefined : value));
}
