import { hasCode } from "../../base/errors.ts";
import type { Settings } from "../../config/settings.ts";
import { asksForPlainWorktree } from "../../config/workflows/worktree-need.ts";
import { enclosingCheckout, realPathOf } from "../../platform/project.ts";
import { branchOf, dirtyCheckout, uncommittedFiles } from "../git/base.ts";
import { Git } from "../git/git.ts";
import type { RunSpec } from "../storage/schemas/plans.ts";
import type { Job } from "./job.ts";

/**
 * Notes where the checkout stands as a run that may need worktrees starts. Throws `dirty_checkout` if the run would be
 * refused at its first worktree, so that nothing is paid for until then.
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
  const script = source.path && realPathOf(source.path);
  const found = await Promise.all([git.commitOf("HEAD"), branchOf(git), uncommittedFiles(git, script)]).catch(
    (error: unknown) => {
      // The first worktree then says what is wrong with git, if the run ever needs one.
      if (!hasCode(error, "git_failed")) throw error;
    },
  );
  const [head, branch, uncommitted = []] = found ?? [];
  if (!head) return undefined;

  // A retry may reuse every worktree that it needs.
  const mayReuse = earlier && [earlier, ...earlier.ancestors()].some(({ state }) => state.handoffs.size > 0);
  const isOpen = !baseRef && !snapshot && !mayReuse;
  if (uncommitted.length > 0 && isOpen && asksForPlainWorktree(source.script, args, worktree ?? false))
    throw dirtyCheckout(uncommitted);
  return { branch, head, wasClean: uncommitted.length === 0 };
}
