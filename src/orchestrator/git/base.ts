import { join } from "node:path";
import { LanesError } from "../../base/errors.ts";
import { nameSome } from "../../base/text.ts";
import { isAtLeast, oldest } from "../../base/version.ts";
import { enclosingCheckout } from "../../platform/project.ts";
import type { WorktreePlan } from "../storage/schemas/plans.ts";
import { baseSubjects, type Git } from "./git.ts";
import { readWorkingTree } from "./tree.ts";

export type Base = Pick<WorktreePlan, "source" | "commonDirectory" | "base" | "isSnapshot">;

/** pi-subagents keeps its runtime state in the checkout. */
const runtimeStateFolder = ".pi/subagents";

export function requireCheckout(cwd: string): string {
  const checkout = enclosingCheckout(cwd);
  if (checkout) return checkout;

  throw new LanesError(
    "not_a_repository",
    `Cannot create a worktree: ${cwd} is not in a git repository. Run "git init" and commit, or run without worktrees.`,
  );
}

type Start = { branch?: string; head: string };

interface BaseRequest {
  /** Without `baseRef`, `snapshot` or `mayLeaveEdits`, the checkout must have no uncommitted changes. */
  baseRef?: string;
  snapshot?: boolean;
  mayLeaveEdits?: boolean;
  /** The script that asks for the worktree, which does not count as an uncommitted change. */
  script?: string;
  /** What `HEAD` means: the branch that the run started on, or else the commit. The default is the checkout's own. */
  start?: Start;
}

/** Returns the commit that a worktree starts from. `leftOut` lists uncommitted files that the user may expect in it. */
export async function resolveBase(
  git: Git,
  { baseRef, snapshot = false, mayLeaveEdits, script, start }: BaseRequest,
): Promise<Base & { leftOut: string[] }> {
  const source = git.options.cwd;
  const ref = baseRef ?? "HEAD";
  await checkVersion(git);
  if (snapshot && ref !== "HEAD")
    throw new LanesError(
      "invalid_params",
      `A snapshot starts from HEAD, not "${ref}". Leave out either the snapshot or the base ref.`,
    );

  const [commonDirectory, { commit, isCheckedOut }, uncommitted, blockingBranch] = await Promise.all([
    git.line("rev-parse", "--path-format=absolute", "--git-common-dir"),
    ref === "HEAD" && start ? resolveStart(git, start) : resolveRef(git, ref),
    snapshot || !baseRef ? uncommittedFiles(git, snapshot ? undefined : script) : [],
    git.findCommit("refs/heads/pi-lanes"),
  ]);

  if (blockingBranch) {
    throw new LanesError(
      "branch_conflict",
      'Cannot create a worktree: the branch "pi-lanes" stops git from creating branches under "pi-lanes/". Rename that branch.',
    );
  }

  // If the user has switched branches, the uncommitted edits belong to the other branch and stay out.
  if (snapshot && isCheckedOut && uncommitted.length > 0) {
    const { tree } = await readWorkingTree(git, (name) => `/${name}`.includes(`/${runtimeStateFolder}/`));
    const base = await git.commitTree(tree, [commit], baseSubjects.snapshot);
    return { source, commonDirectory, base, isSnapshot: true, leftOut: [] };
  }
  if (uncommitted.length > 0 && !snapshot && !mayLeaveEdits)
    throw dirtyCheckout(uncommitted, " A retry reuses the children that have finished.");
  return { source, commonDirectory, base: commit, isSnapshot: false, leftOut: uncommitted };
}

export function dirtyCheckout(paths: string[], more = ""): LanesError {
  return new LanesError(
    "dirty_checkout",
    `Cannot create a worktree: ${nameSome(paths)} ${paths.length === 1 ? "has" : "have"} uncommitted changes. Commit them, include them with --snapshot (snapshot: true), or start from the last commit with --base-ref HEAD (baseRef: "HEAD").${more}`,
  );
}

async function resolveStart(git: Git, { branch, head }: Start): Promise<Resolved> {
  const [tip, current] = await Promise.all([
    branch && git.findCommit(`refs/heads/${branch}`),
    readBranch(git),
  ]);
  // The checkout is still on the same branch, or it was detached and still is.
  if (current === branch) return resolveRef(git, "HEAD");
  return { commit: tip || head, isCheckedOut: false };
}

interface Resolved {
  commit: string;
  isCheckedOut: boolean;
}

let isRecentEnough = false;

/** Rejects an old git early. Such a git would create the worktree, and fail only after the child had cost money. */
async function checkVersion(git: Git): Promise<void> {
  if (isRecentEnough) return;

  const found = (await git.version()) ?? oldest.git;
  isRecentEnough = isAtLeast(found, oldest.git);
  if (!isRecentEnough)
    throw new LanesError(
      "git_failed",
      `Cannot create a worktree: git is version ${found}. Install git ${oldest.git} or later, or run without worktrees.`,
    );
}

async function resolveRef(git: Git, ref: string): Promise<Resolved> {
  const commit = await git.findCommit(ref);
  // An abbreviated commit id resolves too, but has no name.
  if (commit && (await git.line("rev-parse", "--symbolic-full-name", ref)))
    return { commit, isCheckedOut: true };

  throw new LanesError(
    "invalid_params",
    ref === "HEAD"
      ? `Cannot create a worktree: ${git.options.cwd} has no commit yet. Make a first commit.`
      : `Cannot create a worktree: "${ref}" is not the name of one branch or tag. Fetch the ref, or use its full name.`,
  );
}

export async function uncommittedFiles(git: Git, script?: string): Promise<string[]> {
  const options = ["--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none"];
  const records = await git.records(
    "status",
    ...options,
    "--",
    ".",
    `:(exclude,glob)**/${runtimeStateFolder}/**`,
  );
  return records.map((record) => record.slice(3)).filter((path) => join(git.options.cwd, path) !== script);
}

/** Returns the current branch, or `undefined` if `HEAD` is detached. */
export async function readBranch(git: Git): Promise<string | undefined> {
  return (await git.line("branch", "--show-current")) || undefined;
}
