import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { ifMissing } from "../../protocol/errors.ts";
import type { Worktree } from "../store/worktree-state.ts";
import type { Git } from "./git.ts";
import type { HeadMove } from "./history.ts";
import { entriesBetween, mergeTrees } from "./merge.ts";
import { gitDirectoryOf } from "./repository.ts";
import { gitlinkMode } from "./tree.ts";

// A child's own work is what its files hold beyond the commits of others that they are based on. Its history says which
// commits those can be, and the files must then agree with exactly one of them.

/** A commit that the files may be based on. */
interface Basis {
  /** Where two lines of history were joined, this is a merge of ours. It is absent if they conflict. */
  commit?: string;
  /** The commits that were joined on the way to it. */
  parts: string[];
}

export interface OwnWork {
  base: string;
  /** Why the difference from `base` may not be the child's work. */
  doubt?: string;
  /** Commits of the child's that its files no longer hold. */
  stranded: string[];
}

/** With more possibilities than this, comparing them would take long and prove little. */
const mostBases = 8;

export async function findOwnWork(
  git: Git,
  worktree: Worktree,
  { tree, head, moves }: { tree: string; head: string; moves: HeadMove[] },
): Promise<OwnWork> {
  const { start, path } = worktree;
  const inGitDirectory = (name: string): string => join(gitDirectoryOf(worktree), name);
  const unclear = (doubt: string, stranded: string[] = []): OwnWork => ({
    base: start.base,
    doubt,
    stranded,
  });

  if (start.doubt) return unclear(start.doubt);
  if (["rebase-merge", "rebase-apply"].some((name) => existsSync(inGitDirectory(name))))
    return unclear(`Its child left a rebase unfinished. Finish or abort it in ${path}, or resume the child.`);

  const trace = new Trace(git, start);
  for (const move of [...moves, { type: "reset", commit: head, isEnd: true } as const])
    await trace.follow(move);
  const merging = await readFile(inGitDirectory("MERGE_HEAD"), "utf8").catch(ifMissing);
  for (const commit of merging?.match(/\w+/g) ?? []) await trace.bringIn(commit);

  const stranded = await trace.strandedCommits(tree, head);
  if (stranded.length > 0) {
    const [{ commit, from }] = stranded as [Departure];
    const place = from && from !== commit ? ` on the branch ${from}` : "";
    return unclear(
      `Its child made the commit ${commit.slice(0, 12)}${place}, and then switched to files that lack it. Switch back or merge it in ${path}, or resume the child.`,
      stranded.map((each) => each.commit),
    );
  }

  const base = await trace.onlyFittingBase(tree);
  if (base && (await trace.isPublic(base, worktree.branch)))
    return { base: base.commit as string, stranded: [] };
  return unclear(
    `Its child changed its history so that its own work cannot be told apart from other commits. The work is in ${path}, where HEAD is ${head.slice(0, 12)}.`,
  );
}

/** `HEAD` was switched away from a commit of the child's. */
interface Departure {
  commit: string;
  basis: Basis;
  from?: string;
}

/** Follows a history, and keeps all that the files can be based on at its end. */
class Trace {
  private readonly git: Git;
  private readonly start: Worktree["start"];
  private head: string;
  private possible: Basis[];
  /** For each commit that the child made, what it was based on. */
  private readonly made = new Map<string, Basis[]>();
  private readonly departures = new Map<string, Departure>();
  /** Commits that `HEAD` was put on, with nothing to show that they are somebody else's. */
  private readonly unproven = new Set<string>();

  constructor(git: Git, start: Worktree["start"]) {
    this.git = git;
    this.start = start;
    this.head = start.head;
    this.possible = [{ commit: start.base, parts: [] }];
    if (start.head !== start.base) this.made.set(start.head, this.possible);
  }

  async follow(move: HeadMove & { isEnd?: boolean }): Promise<void> {
    const { commit } = move;
    // A reset that leaves `HEAD` where it is can still change the files, but only after another reset has parted them.
    if (commit === this.head && (move.type !== "reset" || move.isEnd)) return;

    if (move.type === "made") {
      for (const parent of move.bringsIn) await this.bringIn(parent);
      this.made.set(commit, this.possible);
    } else if (move.type === "joined") {
      await this.bringIn(commit);
    } else {
      const [basis] = this.made.get(this.head) ?? [];
      if (move.type === "switched" && basis)
        this.departures.set(this.head, { commit: this.head, basis, from: move.from });

      const bases = await this.basesOf(commit);
      if (!this.made.has(commit) && commit !== this.head) this.unproven.add(commit);
      this.possible = distinct(move.type === "switched" ? bases : [...this.possible, ...bases]);
    }
    this.departures.delete(commit);
    this.head = commit;
  }

  async bringIn(commit: string): Promise<void> {
    const joined: Basis[] = [];
    this.departures.delete(commit);

    for (const theirs of await this.basesOf(commit))
      for (const ours of this.possible.slice(0, mostBases + 1)) joined.push(await this.join(ours, theirs));
    this.possible = distinct(joined);
  }

  /** The commits that the child switched away from, unless it took their changes along or deleted their branch. */
  async strandedCommits(tree: string, head: string): Promise<Departure[]> {
    const { git } = this;
    const stranded: Departure[] = [];

    for (const departure of this.departures.values()) {
      const { commit, basis, from } = departure;
      const isDeleted = from !== undefined && from !== commit && !(await git.commitOf(`refs/heads/${from}`));
      if (isDeleted || (await git.isAncestor(commit, head))) continue;

      const [base, theirs] = await Promise.all([
        git.treeOf(basis.commit ?? this.start.base),
        git.treeOf(commit),
      ]);
      const merged = await mergeTrees(git, { base, ours: tree, theirs });
      if (merged.tree !== tree || merged.conflicts.length > 0) stranded.push(departure);
    }
    return stranded;
  }

  /** The one possibility that no file speaks against. */
  async onlyFittingBase(tree: string): Promise<Basis | undefined> {
    const { possible, git } = this;
    if (possible.length > mostBases || possible.some(({ commit }) => !commit)) return undefined;
    if (possible.length === 1 && possible[0]?.parts.length === 0) return possible[0];

    const fitting = new Map<string, Basis>();
    for (const basis of possible) {
      const own = await git.treeOf(basis.commit as string);
      const rivals = new Set([...possible.map(({ commit }) => commit as string), ...basis.parts]);
      const objections = await Promise.all(
        [...rivals].map(async (rival) => sidesWith(git, tree, await git.treeOf(rival), own)),
      );
      if (!objections.includes(true) && !fitting.has(own)) fitting.set(own, basis);
    }
    return fitting.size === 1 ? [...fitting.values()][0] : undefined;
  }

  /** A commit that no other branch, remote or tag has ever had may be the child's own, made with git's plumbing. */
  async isPublic({ commit, parts }: Basis, branch: string): Promise<boolean> {
    const { git, start } = this;
    const doubted = [commit as string, ...parts].filter(
      (each) => this.unproven.has(each) && each !== start.base,
    );
    if (doubted.length === 0) return true;

    const others = [`--exclude=${branch}`, "--branches", "--remotes"];
    const past = await git.run("rev-list", "--walk-reflogs", ...others);
    const input = [...doubted, `^${start.base}`, past.replace(/^(?=.)/gm, "^")].join("\n");
    const found = await git
      .with({ input })
      .line("rev-list", "--max-count=1", "--stdin", "--not", ...others, "--tags");
    return found === "";
  }

  private async basesOf(commit: string): Promise<Basis[]> {
    const { git, start, made } = this;
    // A worktree that was made again starts with the child's earlier commits, and without their history.
    const isEarlier =
      !made.has(commit) &&
      made.has(start.head) &&
      (await git.isAncestor(commit, start.head)) &&
      !(await git.isAncestor(commit, start.base));
    if (isEarlier) made.set(commit, made.get(start.head) as Basis[]);
    return made.get(commit) ?? [{ commit, parts: [] }];
  }

  private async join(ours: Basis, theirs: Basis): Promise<Basis> {
    const { git } = this;
    if (!ours.commit || !theirs.commit) return { parts: [] };
    if (await git.isAncestor(theirs.commit, ours.commit)) return ours;

    const parts = [...ours.parts, ...theirs.parts, ours.commit];
    if (await git.isAncestor(ours.commit, theirs.commit)) return { commit: theirs.commit, parts };

    const sides = [ours.commit, theirs.commit];
    const { yes: isClean, output } = await git.ask(
      "merge-tree",
      "--write-tree",
      "--allow-unrelated-histories",
      ...sides,
    );
    if (!isClean) return { parts };
    // With a fixed date, each capture comes to the same commit.
    const merging = git.with({
      date: await git.line("log", "-1", "--no-show-signature", "--format=%cI", theirs.commit),
    });
    const commit = await merging.commitTree(
      output.toString().trim(),
      sides,
      "Commits that the child brought in",
    );
    return { commit, parts: [...parts, theirs.commit] };
  }
}

function distinct(bases: Basis[]): Basis[] {
  return [...new Map(bases.map((basis) => [basis.commit, basis])).values()];
}

/** Whether some file that differs between two trees clearly has the rival's version, with or without edits on top. */
async function sidesWith(git: Git, tree: string, rival: string, own: string): Promise<boolean> {
  const merged = await mergeTrees(git, { base: own, ours: tree, theirs: rival });
  const changed = await entriesBetween(git, tree, merged.tree);
  const unlike = new Set([...merged.conflicts, ...changed.map(({ name }) => name)]);

  // A submodule's folder does not follow a rebase, so it shows nothing.
  return (await entriesBetween(git, own, rival)).some(
    ({ name, mode, formerMode }) => !unlike.has(name) && mode !== gitlinkMode && formerMode !== gitlinkMode,
  );
}
