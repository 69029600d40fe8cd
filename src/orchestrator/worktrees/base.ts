import { join } from "node:path";
import { LanesError } from "../../protocol/errors.ts";
import { enclosingCheckout } from "../../protocol/project.ts";
import { isAtLeast, oldest, versionIn } from "../../protocol/version.ts";
import { nameSome } from "../../protocol/wording.ts";
import type { WorktreePlan } from "../store/plans.ts";
import { Git } from "./git.ts";
import { readWorkingTree } from "./tree.ts";

export type Base = Pick<WorktreePlan, "source" | "commonDirectory" | "base" | "isSnapshot">;

/** pi-subagents keeps its runtime state in the checkout. */
const notWork = ".pi/subagents";

export function checkoutOf(cwd: string): string {
  const checkout = enclosingCheckout(cwd);
  if (checkout) return checkout;

  throw new LanesError(
    "not_a_repository",
    `Cannot create a worktree: ${cwd} is not in a git repository. Run "git init" and commit, or run without worktrees.`,
  );
}

/**
 * The commit that a worktree starts from. Refuses a checkout whose uncommitted work would be left behind. The `script`
 * that asks for it is no such work.
 */
export async function resolveBase(
  source: string,
  baseRef = "HEAD",
  snapshot = false,
  script?: string,
): Promise<Base> {
  const git = new Git({ cwd: source });
  await checkVersion(git);

  const [commonDirectory, commit, uncommitted, rival] = await Promise.all([
    git.line("rev-parse", "--path-format=absolute", "--git-common-dir"),
    resolveRef(git, baseRef),
    uncommittedFiles(git).then((paths) => paths.filter((path) => snapshot || join(source, path) !== script)),
    git.commitOf("refs/heads/pi-lanes"),
  ]);

  if (rival) {
    throw new LanesError(
      "refused",
      'Cannot create a worktree: its branch would lie under "pi-lanes/", and a branch is named "pi-lanes". Rename that one.',
    );
  }

  if (snapshot && baseRef !== "HEAD") {
    throw new LanesError(
      "invalid_params",
      `A snapshot starts from HEAD, not "${baseRef}". Drop one of the two.`,
    );
  }
  if (uncommitted.length === 0) return { source, commonDirectory, base: commit, isSnapshot: false };

  if (!snapshot) {
    const verb = uncommitted.length === 1 ? "has" : "have";
    throw new LanesError(
      "dirty_checkout",
      `Cannot create a worktree: ${nameSome(uncommitted)} ${verb} uncommitted changes. Commit them, or run with --snapshot. A retry reuses what has finished.`,
    );
  }

  const { tree } = await readWorkingTree(git, (name) => `/${name}`.includes(`/${notWork}/`));
  const base = await git.commitTree(tree, [commit], "Snapshot of uncommitted changes");
  return { source, commonDirectory, base, isSnapshot: true };
}

let isRecentEnough = false;

/** An older git would make the worktree, and fail only once the child had been paid for. */
async function checkVersion(git: Git): Promise<void> {
  if (isRecentEnough) return;

  const found = versionIn(await git.line("version")) ?? oldest.git;
  isRecentEnough = isAtLeast(found, oldest.git);
  if (!isRecentEnough)
    throw new LanesError(
      "git_failed",
      `Cannot create a worktree: git is version ${found}. Install git ${oldest.git} or later, or run without worktrees.`,
    );
}

async function resolveRef(git: Git, ref: string): Promise<string> {
  const commit = await git.commitOf(ref);
  // An abbreviated commit id resolves too, but has no name.
  if (commit && (await git.line("rev-parse", "--symbolic-full-name", ref))) return commit;

  throw new LanesError(
    "invalid_params",
    ref === "HEAD"
      ? `Cannot create a worktree: ${git.options.cwd} has no commit yet. Make a first commit.`
      : `Cannot create a worktree: "${ref}" is not the name of one branch or tag. Fetch it, or give its full name.`,
  );
}

async function uncommittedFiles(git: Git): Promise<string[]> {
  const options = ["--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none"];
  const records = await git.records("status", ...options, "--", ".", `:(exclude,glob)**/${notWork}/**`);
  return records.map((record) => record.slice(3));
}

/** A detached `HEAD` has none. */
export async function branchOf(git: Git): Promise<string | undefined> {
  return (await git.line("branch", "--show-current")) || undefined;
}
