import { LanesError } from "../../base/errors.ts";
import { nameSome, oneLine } from "../../base/text.ts";
import type { Worktree } from "../domain/worktree-state.ts";
import { changesBetween } from "../git/changes.ts";
import { authorshipFormat, type Git, isOurBase } from "../git/git.ts";
import { mergeTrees } from "../git/merge.ts";
import { textOf } from "../git/names.ts";
import type { Handoff } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import type { Capture } from "../storage/schemas/entries.ts";
import { checkIsUnedited, finishedCapture, handoffName, sourceGit } from "./review.ts";

// A branch holds what the review showed, on top of one of the user's commits. It never holds their uncommitted files.

type OwnBranch = Worktree["branches"][number];

interface BranchRequest {
  name: string;
  revision?: number;
  /** Keeps the child's own commits, although no review has shown them one by one. */
  keepCommits?: boolean;
}

/** Makes the branch, or adds a commit to one that was made from an earlier revision. Returns its tip. */
export async function createBranch(
  services: Services,
  handoff: Handoff,
  { name, revision, keepCommits }: BranchRequest,
): Promise<string> {
  const { run, child, worktree } = handoff;
  await checkIsUnedited(services, handoff);
  const capture = finishedCapture(handoff, revision);
  if (!capture?.changes.files)
    throw new LanesError(
      "nothing_to_apply",
      `"${handoffName(handoff)}" changed nothing, so there is nothing to put on a branch.`,
    );

  if (capture.marked.length > 0)
    throw new LanesError(
      "conflict_markers",
      `${nameSome(capture.marked)} still has conflict markers. Send the handoff back to its child first.`,
    );

  const git = sourceGit(handoff, { isInUsersName: true, signal: services.closing });
  const [base, own] = await Promise.all([committedBase(git, handoff, capture), ownTip(git, handoff, name)]);
  const tip = own?.commit;
  const tree = await transplant(git, handoff, { from: capture.base, tree: capture.tree, onto: base });
  if (tip && (await git.resolveTree(tip)) === tree) return tip;
  if (own && !(await git.isAncestor(own.base, base)))
    throw new LanesError(
      "branch_conflict",
      `This revision does not build on the commits that ${name} has, so adding it would revert them. Use another branch name.`,
    );

  const history = keepCommits ? await ownHistory(git, handoff, capture, base) : base;
  const parents = await parentsFor(git, tip, history);
  const isCommitted = keepCommits && parents[0] === history && (await git.resolveTree(history)) === tree;
  const commit = isCommitted
    ? history
    : await git.commitTree(tree, parents, oneLine(child.plan.label ?? child.plan.task, 72));

  revision ??= worktree.captures.length;
  run.record({ type: "handoff.branched", key: child.plan.key, name, commit, base, revision });
  // Git refuses to force a branch that is checked out anywhere.
  await git.run("branch", "--no-track", ...(tip ? ["--force"] : []), "--", name, commit);
  return commit;
}

/** Returns the parents of a commit that follows both `tip` and `history`. One is enough if it contains the other. */
async function parentsFor(git: Git, tip: string | undefined, history: string): Promise<string[]> {
  if (!tip || (await git.isAncestor(tip, history))) return [history];
  return (await git.isAncestor(history, tip)) ? [tip] : [tip, history];
}

/** Returns the branch's tip if we made it from this handoff. Git later refuses any other branch with that name. */
async function ownTip(git: Git, { worktree }: Handoff, name: string): Promise<OwnBranch | undefined> {
  const own = worktree.branches.filter((each) => each.name === name);
  const tip = own.length > 0 ? await git.findCommit(`refs/heads/${name}`) : undefined;
  const found = own.find(({ commit }) => commit === tip);
  if (tip && !found)
    throw new LanesError(
      "branch_conflict",
      `The branch ${name} already exists, and has changed since it was created from this handoff. Use another branch name.`,
    );
  return found;
}

/**
 * Returns the user's commit to build on. A commit that the child rebased onto counts only if the run's branch has it
 * too, because it may come from a branch that the user keeps private.
 */
async function committedBase(git: Git, { run, child, worktree }: Handoff, capture: Capture): Promise<string> {
  const own = await withoutOurCommits(git, capture.base);
  const first = await withoutOurCommits(git, child.plan.worktree?.base ?? worktree.base);
  const { branch } = run.state.spec;
  const tip = (branch && (await git.findCommit(`refs/heads/${branch}`))) || "HEAD";
  const isAcceptable = (await git.isAncestor(own, first)) || (await git.isAncestor(own, tip));
  return isAcceptable ? own : first;
}

/** Returns the user's commit that lies under one of our snapshot or merge commits. */
async function withoutOurCommits(git: Git, commit: string): Promise<string> {
  const [authorship, parents = ""] = (
    await git.line("log", "-1", "--no-show-signature", `--format=${authorshipFormat}%n%P`, commit, "--")
  ).split("\n");
  if (!isOurBase(authorship)) return commit;

  const [first = commit, second] = await Promise.all(
    parents.split(" ").map((parent) => withoutOurCommits(git, parent)),
  );
  return second && (await git.isAncestor(first, second)) ? second : first;
}

/** Returns the tree of `onto` with the changes between `from` and `tree`, and nothing else. */
async function transplant(
  git: Git,
  handoff: Handoff,
  { from, tree, onto }: { from: string; tree: string; onto: string },
): Promise<string> {
  if (from === onto) return tree;

  const [base, ours] = await Promise.all([git.resolveTree(from), git.resolveTree(onto)]);
  const merged = await mergeTrees(git, { base, ours, theirs: tree });
  const [shown, made] = await Promise.all([
    changesBetween(git, base, tree),
    changesBetween(git, ours, merged.tree),
  ]);

  // A merge driver or a rename can carry uncommitted lines over without a conflict.
  const sizes = new Map(shown.map(({ path, lines }) => [path, JSON.stringify(lines)]));
  const unlike = made.filter(
    ({ path, lines }) => !sizes.has(path) || sizes.get(path) !== JSON.stringify(lines),
  );
  const paths = new Set([...merged.conflicts.map(textOf), ...unlike.map(({ path }) => path)]);
  if (paths.size === 0) return merged.tree;

  throw new LanesError(
    "needs_uncommitted",
    `No branch was made: the changes of "${handoffName(handoff)}" to ${nameSome([...paths])} build on edits that are not committed on the run's branch, and a branch could publish those edits. Apply the handoff instead, and commit what you want.`,
  );
}

/** Returns the child's last commit. If the child's base is not `onto`, first copies its commits onto that commit. */
async function ownHistory(git: Git, handoff: Handoff, capture: Capture, onto: string): Promise<string> {
  const { base, head } = capture;
  const format = `--format=%H %P%n${authorshipFormat}%n%T%n%an%n%ae%n%aI%n%B`;
  const records = await git.records("log", "-z", "--no-show-signature", format, `${base}..${head}`, "--");
  const commits = records.map((record) => {
    const [ids = "", authorship, tree = "", name, email, date, ...message] = record.split("\n");
    const [id, parent] = ids.split(" ");
    return { id, parent, authorship, tree, name, email, date, message: message.join("\n") };
  });

  // A rebase may have copied our snapshot commit. The copy keeps its author and subject.
  if (!(await git.isAncestor(base, head)) || commits.some(({ authorship }) => isOurBase(authorship)))
    throw new LanesError(
      "branch_conflict",
      `The commits of "${handoffName(handoff)}" are not based only on the handoff's base commit, so they cannot be kept. Make the branch without --keep-commits.`,
    );
  if (base === onto) return head;

  const byId = new Map(commits.map((commit) => [commit.id, commit]));
  const firstParents: typeof commits = [];
  for (let commit = byId.get(head); commit; commit = byId.get(commit.parent)) firstParents.unshift(commit);

  let tip = onto;
  for (const { tree, name, email, date, message } of firstParents) {
    const env = { ...(git.options.env ?? process.env), GIT_AUTHOR_NAME: name, GIT_AUTHOR_EMAIL: email };
    const moved = await transplant(git, handoff, { from: base, tree, onto });
    tip = await git.with({ env, date }).commitTree(moved, [tip], message);
  }
  return tip;
}
