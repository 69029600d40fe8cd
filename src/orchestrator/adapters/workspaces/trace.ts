import { isDetached, type Worktree } from "../../domain/worktree-state.ts";
import type { Git } from "../../git/git.ts";
import { entriesBetween, mergeTrees } from "../../git/merge.ts";
import { baseSubjects } from "../../git/our-commits.ts";
import { gitlinkMode } from "../../git/tree.ts";
import type { HeadMove } from "./history.ts";

/** A commit that the files may be based on. */
interface Basis {
  /** Where two lines of history were joined, this is a merge of ours. It is absent if they conflict. */
  commit?: string;
  /** The commits that were joined on the way to it. */
  parts: string[];
  /** It is chosen only if the files speak against all the others. */
  isUnlikely?: boolean;
}

/** With more possibilities than this, comparing them would take long and prove little. */
const mostBases = 8;

/** `HEAD` was switched away from a commit of the child's. */
interface Departure {
  commit: string;
  basis: Basis;
  from?: string;
}

/** Follows a history, and keeps all that the files can be based on at its end. */
export class Trace {
  private readonly git: Git;
  private readonly worktree: Worktree;
  private readonly start: Worktree["start"];
  private head: string;
  private branch: string | undefined;
  private possible: Basis[];
  private beforeRebase: { possible: Basis[]; seen: Trace["seen"]; departure?: Departure } | undefined;
  /** For each commit that the child made, what it was based on. */
  private readonly made = new Map<string, Basis[]>();
  /** Names that are known to have been branches. A switch may also name its target by a tag or an expression. */
  private readonly switchedFrom = new Set<string>();
  /** All that the files may ever have been based on. A reset and a switch can carry their changes anywhere. */
  private seen: Set<string | undefined>;
  private readonly departures = new Map<string, Departure>();
  /** Commits that the child took up, with nothing yet to show that they are somebody else's. */
  private readonly unproven = new Set<string>();

  constructor(git: Git, worktree: Worktree) {
    const { start } = worktree;
    this.git = git;
    this.worktree = worktree;
    this.start = start;
    this.head = start.head;
    this.branch = isDetached(worktree) ? undefined : worktree.branch;
    const earlier = worktree.captures.slice(Math.max(0, worktree.movedAt - 1)).map(({ base }) => base);
    this.seen = new Set([start.base, worktree.base, ...(worktree.phase.state === "moving" ? [] : earlier)]);
    this.possible = [{ commit: start.base, parts: [] }];
    if (start.head !== start.base && !start.isHeadForeign) this.made.set(start.head, this.possible);

    // A worktree that was made again still lacks what its child had switched away from.
    for (const { commit, base, branch } of start.stranded ?? []) {
      const basis = { commit: base, parts: [] };
      this.made.set(commit, [basis]);
      this.departures.set(commit, { commit, basis, from: branch });
      if (branch) this.switchedFrom.add(branch);
    }
  }

  async followAll(all: HeadMove[], head: string): Promise<void> {
    const { start, worktree, made } = this;
    // Version 0.1.0 left the history from before a move in the reflog.
    const moves = all.slice(
      worktree.movedAt > 0
        ? Math.max(
            0,
            all.findIndex(({ commit }) => commit === start.head),
          )
        : 0,
    );

    // An earlier capture still knows a commit whose entry has expired.
    for (const capture of worktree.captures.slice(Math.max(0, worktree.movedAt - 1))) {
      const isForgotten =
        !capture.doubt && capture.head !== start.head && !moves.some(({ commit }) => commit === capture.head);
      if (isForgotten && capture.head !== capture.base && !capture.isHeadForeign)
        made.set(capture.head, [{ commit: capture.base, parts: [] }]);
    }

    // A worktree whose folder was lost is made again on the commits that its branch still had.
    const [first] = moves;
    if (
      first?.type === "reset" &&
      !first.hasMessage &&
      first.commit !== start.head &&
      (await this.isAllOwn(first.commit))
    )
      made.set(first.commit, this.possible);

    const isStart = first?.type === "reset" && !first.hasMessage && first.commit === start.head;
    // Git logs no reset that leaves a detached `HEAD` where it is, though that brings the files back to `HEAD`.
    if (start.isHeadForeign) await this.follow({ type: "reset", commit: start.head, hasMessage: true });
    for (const move of moves.slice(isStart ? 1 : 0)) await this.follow(move);
    if (head !== this.head) await this.follow({ type: "reset", commit: head, hasMessage: true });
  }

  hasMade(commit: string): boolean {
    return this.made.has(commit);
  }

  private async follow(move: HeadMove): Promise<void> {
    const { commit } = move;
    const isSame = commit === this.head;

    switch (move.type) {
      case "made":
        if (isSame) break;
        for (const other of move.bringsIn) await this.bringIn(other);
        if (move.isOurs)
          this.possible = distinct(await Promise.all(this.possible.map((each) => this.withSnapshot(each))));
        this.made.set(commit, this.possible);
        break;
      case "joined":
        await this.bringIn(commit);
        break;
      case "rebaseStarted": {
        this.beforeRebase = {
          possible: this.possible,
          seen: new Set(this.seen),
          departure: this.departure(this.branch),
        };
        await this.bringIn(commit);
        // With `--onto`, or where the upstream has dropped commits, it leaves some of what it had behind.
        const alone = (await this.basesOf(commit)).map((basis) => ({ ...basis, isUnlikely: true }));
        this.possible = distinct([...this.possible, ...alone]);
        break;
      }
      case "rebaseAborted":
        this.possible = this.beforeRebase?.possible ?? this.possible;
        this.seen = this.beforeRebase?.seen ?? this.seen;
        break;
      case "rebaseFinished": {
        // `git rebase main other` also switches to that other branch.
        const { departure } = this.beforeRebase ?? {};
        if (departure && move.branch && move.branch !== this.branch)
          this.departures.set(departure.commit, departure);
        this.branch = move.branch;
        break;
      }
      case "switched": {
        const departure = this.departure(move.from ?? this.branch);
        if (move.from) this.switchedFrom.add(move.from);
        this.branch = move.to;
        if (isSame) break;
        if (departure) this.departures.set(departure.commit, departure);
        this.possible = await this.takeUp(commit);
        break;
      }
      case "reset":
        // One that leaves `HEAD` where it is can still change the files, after another reset has parted them from it.
        this.possible = distinct([...this.possible, ...(await this.takeUp(commit))]);
    }
    for (const basis of this.possible) this.seen.add(basis.commit);
    this.departures.delete(commit);
    this.head = commit;
  }

  private departure(from: string | undefined): Departure | undefined {
    const [basis] = this.made.get(this.head) ?? [];
    return basis && { commit: this.head, basis, from };
  }

  private async takeUp(commit: string): Promise<Basis[]> {
    const bases = await this.basesOf(commit);
    if (!this.made.has(commit)) this.unproven.add(commit);
    return bases;
  }

  private async isAllOwn(commit: string): Promise<boolean> {
    const { git, start, worktree } = this;
    const count = (...more: string[]): Promise<string> =>
      git.line("rev-list", "--count", commit, "--not", start.base, ...more);
    const others = [`--exclude=${worktree.branch}`, "--branches", "--remotes", "--tags"];
    return (await git.isAncestor(start.base, commit)) && (await count()) === (await count(...others));
  }

  async bringIn(commit: string): Promise<void> {
    const joined: Basis[] = [];
    this.departures.delete(commit);

    for (const theirs of await this.takeUp(commit))
      for (const ours of this.possible.slice(0, mostBases + 1)) joined.push(await this.join(ours, theirs));
    this.possible = distinct(joined);
  }

  /** The commits that the child switched away from, unless it took their changes along or deleted their branch. */
  async strandedCommits(tree: string, head: string): Promise<Departure[]> {
    const { git } = this;
    const stranded: Departure[] = [];

    for (const departure of this.departures.values()) {
      const { commit, basis, from } = departure;
      const isDeleted =
        from !== undefined &&
        from !== commit &&
        this.switchedFrom.has(from) &&
        !(await git.commitOf(`refs/heads/${from}`));
      if (isDeleted || (await git.isAncestor(commit, head))) continue;

      // Its changes may also be in what it merged, if the user has applied and committed them.
      for (const base of new Set([basis.commit ?? this.start.base, ...basis.parts.slice(0, 1)])) {
        const merged = await mergeTrees(git, {
          base: await git.treeOf(base),
          ours: tree,
          theirs: await git.treeOf(commit),
        });
        if (merged.tree === tree && merged.conflicts.length === 0) continue;
        stranded.push({ ...departure, basis: base === basis.commit ? basis : { commit: base, parts: [] } });
        break;
      }
    }
    return stranded;
  }

  /** The one possibility that no file speaks against. */
  async onlyFittingBase(tree: string): Promise<Basis | undefined> {
    const { possible, git } = this;
    if (possible.length > mostBases || possible.some(({ commit }) => !commit)) return undefined;

    const all = new Set([...this.seen, ...possible.flatMap(({ commit, parts }) => [commit, ...parts])]);
    const rivals = [...all].filter((commit) => commit !== undefined);
    if (rivals.length === 1) return possible[0];

    const fitting = new Map<string, Basis>();
    for (const basis of possible) {
      const own = await git.treeOf(basis.commit as string);
      const objections = await Promise.all(
        rivals.map(async (rival) => sidesWith(git, tree, await git.treeOf(rival), own)),
      );
      if (!objections.includes(true) && !fitting.has(own)) fitting.set(own, basis);
    }
    const likely = [...fitting.values()].filter(({ isUnlikely }) => !isUnlikely);
    const [only, other] = likely.length > 0 ? likely : [...fitting.values()];
    return other ? undefined : only;
  }

  /** A commit that no other branch, remote or tag has ever had may be the child's own, made with git's plumbing. */
  async isPublic({ commit, parts }: Basis): Promise<boolean> {
    const { git, start, worktree } = this;
    const doubted = [commit as string, ...parts].filter(
      (each) => this.unproven.has(each) && each !== start.base && each !== worktree.base,
    );
    if (doubted.length === 0) return true;

    const others = [`--exclude=${worktree.branch}`, "--branches", "--remotes"];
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

  /** A rebase or a cherry-pick has copied the snapshot's changes, without the commits under it. */
  private async withSnapshot(basis: Basis): Promise<Basis> {
    const { git, worktree } = this;
    if (!basis.commit || (await git.isAncestor(worktree.base, basis.commit))) return basis;

    const [base, ours, theirs] = await Promise.all([
      git.treeOf(`${worktree.base}^`),
      git.treeOf(basis.commit),
      git.treeOf(worktree.base),
    ]);
    const { tree, conflicts } = await mergeTrees(git, { base, ours, theirs });
    if (tree === ours) return basis;

    const commit =
      conflicts.length === 0 ? await this.commitOver(tree, [basis.commit], baseSubjects.snapshot) : undefined;
    return { ...basis, commit, parts: [...basis.parts, basis.commit] };
  }

  /** With a fixed date, each capture comes to the same commit. */
  private async commitOver(tree: string, parents: string[], subject: string): Promise<string> {
    const date = await this.git.line(
      "log",
      "-1",
      "--no-show-signature",
      "--format=%cI",
      parents.at(-1) as string,
      "--",
    );
    return this.git.with({ date }).commitTree(tree, parents, subject);
  }

  private async join(ours: Basis, theirs: Basis): Promise<Basis> {
    const { git } = this;
    if (!ours.commit || !theirs.commit) return { parts: [] };
    if (await git.isAncestor(theirs.commit, ours.commit)) return ours;

    const parts = [...ours.parts, ...theirs.parts, ours.commit];
    if (await git.isAncestor(ours.commit, theirs.commit))
      return { commit: theirs.commit, parts, isUnlikely: ours.isUnlikely || theirs.isUnlikely };

    const sides = [ours.commit, theirs.commit];
    const { yes: isClean, output } = await git.ask(
      "merge-tree",
      "--write-tree",
      "--allow-unrelated-histories",
      ...sides,
    );
    if (!isClean) return { parts };
    const commit = await this.commitOver(output.toString().trim(), sides, baseSubjects.join);
    return { commit, parts: [...parts, theirs.commit], isUnlikely: ours.isUnlikely || theirs.isUnlikely };
  }
}

function distinct(bases: Basis[]): Basis[] {
  const likelyFirst = bases.toSorted((a, b) => Number(a.isUnlikely ?? false) - Number(b.isUnlikely ?? false));
  return [...Map.groupBy(likelyFirst, ({ commit }) => commit).values()].map(([first]) => first as Basis);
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
