import PQueue from "p-queue";
import { LanesError } from "../../base/errors.ts";
import type { Git } from "./git.ts";
import { type GitPath, nameList, namesIn, textOf } from "./names.ts";
import { clearRefLock } from "./repository.ts";
import { withScratchIndex } from "./tree.ts";

// These functions merge and compare tree objects. They never read or write the files of a checkout.

export interface Sides {
  base: string;
  ours: string;
  theirs: string;
}

export interface Merged {
  /** The files that conflict have conflict markers in this tree. */
  tree: string;
  conflicts: GitPath[];
}

/** One path that differs between two trees, as it is in the second. */
export interface TreeEntry {
  name: GitPath;
  mode: string;
  id: string;
  formerMode: string;
  formerId: string;
}

/** Git labels conflict markers with the names that it was given for the two sides. */
const labels = { ours: "pi-lanes/checkout", theirs: "pi-lanes/handoff" };
const labelling = new PQueue({ concurrency: 1 });

/** Merges three trees. Set `isForReading` if the user or a child may see the markers, which then get clear labels. */
export async function mergeTrees(
  git: Git,
  { base, ours, theirs }: Sides,
  { isForReading = false } = {},
): Promise<Merged> {
  if (base === ours || ours === theirs) return { tree: theirs, conflicts: [] };
  if (base === theirs) return { tree: ours, conflicts: [] };

  // Before git 2.40, merge-tree cannot be given a base. These commits make it find the right one.
  const root = await git.commitTree(base, [], "Base");
  const [ourCommit, theirCommit] = await Promise.all([
    git.commitTree(ours, [root], "Ours"),
    git.commitTree(theirs, [root], "Theirs"),
  ]);

  const merged = await mergeCommits(git, ourCommit, theirCommit);
  if (!isForReading || merged.conflicts.length === 0) return merged;

  return labelling.add(() => mergeUnderLabels(git, ourCommit, theirCommit));
}

async function mergeUnderLabels(git: Git, ours: string, theirs: string): Promise<Merged> {
  const commonDirectory = await git.line("rev-parse", "--path-format=absolute", "--git-common-dir");
  for (const label of Object.values(labels)) await clearRefLock({ commonDirectory }, `refs/${label}`);

  const change = (verb: string): Promise<string> => {
    const input = `${verb} refs/${labels.ours} ${ours}\n${verb} refs/${labels.theirs} ${theirs}\n`;
    return git.with({ input }).run("update-ref", "--stdin");
  };
  await change("update");
  // The host of a linked checkout shares these refs. If that host has moved them, the deletion and the merge fail.
  return mergeCommits(git, labels.ours, labels.theirs).finally(() => change("delete"));
}

async function mergeCommits(git: Git, ours: string, theirs: string): Promise<Merged> {
  const flags = ["--write-tree", "--name-only", "--no-messages", "-z"];
  const { yes: isClean, output } = await git.ask("merge-tree", ...flags, ours, theirs);
  const [tree, ...conflicts] = namesIn(output);

  if (tree && (isClean || conflicts.length > 0)) return { tree, conflicts };
  throw new LanesError("git_failed", `git merge-tree failed in ${git.options.cwd} without naming a conflict`);
}

/** Returns the paths that conflict. If a file collides with a folder, adds the real path to git's made-up name. */
export function contestedNames({ conflicts }: Merged): GitPath[] {
  return conflicts.flatMap((name) => [name, name.replace(/~([0-9a-f]{40,64}|pi-lanes_\w+)$/, "")]);
}

/** Returns the conflicts that have no marker: in a binary file, a link, or a file that one side removed. */
export async function unmarkedConflicts(git: Git, ours: string, merged: Merged): Promise<GitPath[]> {
  if (merged.conflicts.length === 0) return [];

  const marked = new Set(await markedFiles(git, ours, merged.tree));
  return [...new Set(contestedNames(merged))].filter((name) => !marked.has(textOf(name)));
}

/** Returns the files that gained a conflict marker between two trees, from our merge or from the child's. */
export async function markedFiles(git: Git, before: string, after: string): Promise<string[]> {
  const marker = `-G^<<<<<<< (${labels.ours}|HEAD$)`;
  const flags = ["-r", "-z", "--name-only", "--no-textconv", "--diff-filter=AM"];
  return git.records("diff-tree", ...flags, marker, before, after);
}

/** Caches comparisons, because trees never change and one apply compares the same two several times. */
const comparisons = new WeakMap<Git, Map<string, Promise<TreeEntry[]>>>();

/** Returns the paths that differ between two trees. Both arguments must be object ids, because the result is cached. */
export async function entriesBetween(git: Git, before: string, after: string): Promise<TreeEntry[]> {
  if (before === after) return [];

  const known = comparisons.get(git) ?? new Map();
  comparisons.set(git, known);
  if (!known.has(before + after)) known.set(before + after, compareTrees(git, before, after));
  return known.get(before + after);
}

export async function namesBetween(git: Git, before: string, after: string): Promise<GitPath[]> {
  return (await entriesBetween(git, before, after)).map(({ name }) => name);
}

async function compareTrees(git: Git, before: string, after: string): Promise<TreeEntry[]> {
  const flags = ["-r", "-z", "--no-renames", "--ignore-submodules=none"];
  const records = await git.names("diff-tree", ...flags, before, after);
  const entries: TreeEntry[] = [];

  for (let index = 0; index < records.length; index += 2) {
    const [formerMode = "", mode = "", formerId = "", id = ""] = records[index]?.slice(1).split(" ") ?? [];
    entries.push({ name: records[index + 1] ?? "", mode, id, formerMode, formerId });
  }
  return entries;
}

/** Adds entries to the index that `git` uses. */
export async function setEntries(
  git: Git,
  entries: Pick<TreeEntry, "name" | "mode" | "id">[],
): Promise<void> {
  const input = nameList(entries.map(({ mode, id, name }) => `${mode} ${id}\t${name}`));
  await git.with({ input }).run("update-index", "-z", "--index-info");
}

/** Returns the tree `onto`, with the named paths taken from the tree `from`. */
export async function overlay(git: Git, onto: string, from: string, names: GitPath[]): Promise<string> {
  if (names.length === 0) return onto;

  const wanted = new Set(names);
  const entries = (await entriesBetween(git, onto, from)).filter(({ name }) => wanted.has(name));
  if (entries.length === 0) return onto;

  return withScratchIndex(git, async (scratch) => {
    await scratch.run("read-tree", onto);
    await setEntries(scratch, entries);
    return scratch.line("write-tree");
  });
}
