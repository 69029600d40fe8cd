import { hasCode } from "../../base/errors.ts";
import type { Settings } from "../../config/settings.ts";
import { asksForPlainWorktree } from "../../config/workflows/worktree-need.ts";
import { enclosingCheckout, resolveRealPath } from "../../platform/project.ts";
import { dirtyCheckout, readBranch, uncommittedFiles } from "../git/base.ts";
import { Git } from "../git/git.ts";
import type { RunSpec } from "../storage/schemas/plans.ts";
import type { Job } from "./job.ts";

/**
 * Returns the state of the checkout at the start of a run that may need worktrees. Throws `dirty_checkout` if the run's
 * first worktree would be refused, so that the user pays for no work before that refusal.
 */
export async function examineCheckout(
  { source, args, env, options, earlier }: Job,
  cwd: string,
  settings: Settings,
): Promise<RunSpec["checkout"]> {
  const { worktree, baseRef = settings.worktree?.baseRef, snapshot } = options.defaults ?? {};
  const checkout = enclosingCheckout(cwd);
  if (!checkout || !(worktree || /worktree|isolation/.test(source.script + JSON.stringify(args))))
    return undefined;

  const git = new Git({ cwd: checkout, env });
  const script = source.path && resolveRealPath(source.path);
  const found = await Promise.all([
    git.findCommit("HEAD"),
    readBranch(git),
    uncommittedFiles(git, script),
  ]).catch((error: unknown) => {
    // If the run ever needs a worktree, creating it reports the git failure.
    if (!hasCode(error, "git_failed")) throw error;
  });
  const [head, branch, uncommitted = []] = found ?? [];
  if (!head) return undefined;

  // A retry may reuse every worktree that it needs.
  const mayReuse = earlier && [earlier, ...earlier.ancestors()].some(({ state }) => state.handoffs.size > 0);
  const isOpen = !baseRef && !snapshot && !mayReuse;
  if (uncommitted.length > 0 && isOpen && asksForPlainWorktree(source.script, args, worktree ?? false))
    throw dirtyCheckout(uncommitted);
  return { branch, head, wasClean: uncommitted.length === 0 };
}
