import { isDetached, type Worktree } from "../../domain/worktree-state.ts";
import { baseSubjects, type Git } from "../../git/git.ts";
import { entriesBetween, mergeTrees } from "../../git/merge.ts";
import { gitlinkMode } from "../../git/tree.ts";
import type { HeadMove } from "./history.ts";

/** A candidate for the base: a commit that the files may be based on. */
interface Basis {
  /** If the child joined two lines of history, this is our own merge of them. It is absent if they conflict. */
  commit?: string;
  /** The earlier bases that were merged to reach this candidate. */
  parts: string[];
  /** This candidate is chosen only if the files rule out all the likely ones. */
  isUnlikely?: boolean;
}

/** With more candidates than this, the base counts as unknown. Comparing them would be slow and prove little. */
const maxBases = 8;

/** Records that the child switched `HEAD` away from one of its own commits, which may have left work behind. */
interface Departure {
  commit: string;
  basis: Basis;
  from?: string;
}

/** Replays the moves of `HEAD`, and keeps the candidates for the base in `possible`. own-work.ts has an overview. */
export class Trace {
  private readonly git: Git;
  private readonly worktree: Worktree;
  private readonly start: Worktree["start"];
  private head: string;
  private branch: string | undefined;
  private possible: Basis[];
  private beforeRebase: { possible: Basis[]; seen: Trace["seen"]; departure?: Departure } | undefined;
  /** Maps each commit that the child made to the candidates for the base at that time. */
  private readonly made = new Map<string, Basis[]>();
  /** Names that `HEAD` left, which are known to be branches. A switch's target may also be a tag or an expression. */
  private readonly switchedFrom = new Set<string>();
  /** Every commit that was ever a candidate. A reset or a switch can carry its changes along as uncommitted edits. */
  private seen: Set<string | undefined>;
  private readonly departures = new Map<string, Departure>();
  /** Commits that the child moved to or merged, and that are not yet known to be somebody else's. */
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

    // A restored worktree still lacks the commits that its child had switched away from.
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

    // If the reflog entry of a child's commit has expired, an earlier capture still knows the commit's base.
    for (const capture of worktree.captures.slice(Math.max(0, worktree.movedAt - 1))) {
      const isForgotten =
        !capture.doubt && capture.head !== start.head && !moves.some(({ commit }) => commit === capture.head);
      if (isForgotten && capture.head !== capture.base && !capture.isHeadForeign)
        made.set(capture.head, [{ commit: capture.base, parts: [] }]);
    }

    // If the folder was lost, the worktree was restored at the tip of its branch, which may be the child's commit.
    const [first] = moves;
    if (
      first?.type === "reset" &&
      !first.hasMessage &&
      first.commit !== start.head &&
      (await this.isAllOwn(first.commit))
    )
      made.set(first.commit, this.possible);

    const isStart = first?.type === "reset" && !first.hasMessage && first.commit === start.head;
    // Git does not log a reset that leaves a detached `HEAD` in place, though it may change the files. So assume one.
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
        // With `--onto`, or if the upstream has dropped commits, a rebase replaces the old base instead of adding to
        // it.
        const alone = (await this.findBases(commit)).map((basis) => ({ ...basis, isUnlikely: true }));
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
        this.possible = await this.adopt(commit);
        break;
      }
      case "reset":
        // A hard reset changes the base and a soft one does not, so both stay possible. This holds even if `HEAD` does
        // not move, because an earlier soft reset may have left the files on another base.
        this.possible = distinct([...this.possible, ...(await this.adopt(commit))]);
    }
    for (const basis of this.possible) this.seen.add(basis.commit);
    this.departures.delete(commit);
    this.head = commit;
  }

  private departure(from: string | undefined): Departure | undefined {
    const [basis] = this.made.get(this.head) ?? [];
    return basis && { commit: this.head, basis, from };
  }

  private async adopt(commit: string): Promise<Basis[]> {
    const bases = await this.findBases(commit);
    if (!this.made.has(commit)) this.unproven.add(commit);
    return bases;
  }

  /** Returns whether the commit builds on the start, and no other ref has any of the commits in between. */
  private async isAllOwn(commit: string): Promise<boolean> {
    const { git, start, worktree } = this;
    const count = (...more: string[]): Promise<string> =>
      git.line("rev-list", "--count", commit, "--not", start.base, ...more);
    const others = [`--exclude=${worktree.branch}`, "--branches", "--remotes", "--tags"];
    return (await git.isAncestor(start.base, commit)) && (await count()) === (await count(...others));
  }

  /** Merges a commit into each candidate, as the child has merged it into the files. */
  async bringIn(commit: string): Promise<void> {
    const joined: Basis[] = [];
    this.departures.delete(commit);

    for (const theirs of await this.adopt(commit))
      for (const ours of this.possible.slice(0, maxBases + 1)) joined.push(await this.join(ours, theirs));
    this.possible = distinct(joined);
  }

  /** Returns the commits that the child switched away from, unless it kept their changes or deleted their branch. */
  async strandedCommits(tree: string, head: string): Promise<Departure[]> {
    const { git } = this;
    const stranded: Departure[] = [];

    for (const departure of this.departures.values()) {
      const { commit, basis, from } = departure;
      const isDeleted =
        from !== undefined &&
        from !== commit &&
        this.switchedFrom.has(from) &&
        !(await git.findCommit(`refs/heads/${from}`));
      if (isDeleted || (await git.isAncestor(commit, head))) continue;

      // If the user has applied and committed the child's work, the base contains it too. So also try the first base.
      for (const base of new Set([basis.commit ?? this.start.base, ...basis.parts.slice(0, 1)])) {
        const merged = await mergeTrees(git, {
          base: await git.resolveTree(base),
          ours: tree,
          theirs: await git.resolveTree(commit),
        });
        if (merged.tree === tree && merged.conflicts.length === 0) continue;
        stranded.push({ ...departure, basis: base === basis.commit ? basis : { commit: base, parts: [] } });
        break;
      }
    }
    return stranded;
  }

  /** Returns the only candidate that fits. A candidate is ruled out if a file has another candidate's version. */
  async onlyFittingBase(tree: string): Promise<Basis | undefined> {
    const { possible, git } = this;
    if (possible.length > maxBases || possible.some(({ commit }) => !commit)) return undefined;

    const all = new Set([...this.seen, ...possible.flatMap(({ commit, parts }) => [commit, ...parts])]);
    const rivals = [...all].filter((commit) => commit !== undefined);
    if (rivals.length === 1) return possible[0];

    const fitting = new Map<string, Basis>();
    for (const basis of possible) {
      const own = await git.resolveTree(basis.commit as string);
      const objections = await Promise.all(
        rivals.map(async (rival) => hasRivalVersion(git, tree, await git.resolveTree(rival), own)),
      );
      if (!objections.includes(true) && !fitting.has(own)) fitting.set(own, basis);
    }
    const likely = [...fitting.values()].filter(({ isUnlikely }) => !isUnlikely);
    const [only, other] = likely.length > 0 ? likely : [...fitting.values()];
    return other ? undefined : only;
  }

  /** Returns whether other refs have had the base's commits. If not, the child may have made them with git plumbing. */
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

  /** Returns what one of the child's commits was based on. Any other commit is itself the base. */
  private async findBases(commit: string): Promise<Basis[]> {
    const { git, start, made } = this;
    // A restored worktree starts with the child's earlier commits, but without their reflog entries.
    const isEarlier =
      !made.has(commit) &&
      made.has(start.head) &&
      (await git.isAncestor(commit, start.head)) &&
      !(await git.isAncestor(commit, start.base));
    if (isEarlier) made.set(commit, made.get(start.head) as Basis[]);
    return made.get(commit) ?? [{ commit, parts: [] }];
  }

  /** Adds the snapshot's changes to a candidate, after a rebase or a cherry-pick has copied the snapshot commit. */
  private async withSnapshot(basis: Basis): Promise<Basis> {
    const { git, worktree } = this;
    if (!basis.commit || (await git.isAncestor(worktree.base, basis.commit))) return basis;

    const [base, ours, theirs] = await Promise.all([
      git.resolveTree(`${worktree.base}^`),
      git.resolveTree(basis.commit),
      git.resolveTree(worktree.base),
    ]);
    const { tree, conflicts } = await mergeTrees(git, { base, ours, theirs });
    if (tree === ours) return basis;

    const commit =
      conflicts.length === 0 ? await this.commitOver(tree, [basis.commit], baseSubjects.snapshot) : undefined;
    return { ...basis, commit, parts: [...basis.parts, basis.commit] };
  }

  /** Creates a base commit with the date of its last parent, so that every capture gets the same commit id. */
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

/** Returns whether a file that differs between `own` and `rival` has the rival's version, with or without edits. */
async function hasRivalVersion(git: Git, tree: string, rival: string, own: string): Promise<boolean> {
  const merged = await mergeTrees(git, { base: own, ours: tree, theirs: rival });
  const changed = await entriesBetween(git, tree, merged.tree);
  const unlike = new Set([...merged.conflicts, ...changed.map(({ name }) => name)]);

  // A rebase does not update a submodule's folder, so a submodule proves nothing.
  return (await entriesBetween(git, own, rival)).some(
    ({ name, mode, formerMode }) => !unlike.has(name) && mode !== gitlinkMode && formerMode !== gitlinkMode,
  );
}
