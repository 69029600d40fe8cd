import type { PrivateCopy } from "../../api/bridge.ts";
import { enclosingWorktree } from "../../platform/worktree-lookup.ts";
import type { RunChild } from "../state/run.ts";

/** Returns the child's worktree. A nested child may use its parent's with no record of that, so `cwd` is checked too. */
export function findPrivateCopy({ run, child }: RunChild): PrivateCopy | undefined {
  const recorded = run.handoffOf(child)?.worktree;
  const found = recorded ? undefined : enclosingWorktree(child.plan.cwd);
  const worktree = recorded ?? (found && { ...found, source: found.projectRoot });
  if (!worktree) return undefined;

  const { path, source, commonDirectory } = worktree;
  return { worktree: path, checkout: source, commonDirectory, output: child.plan.output?.path };
}

export function describePrivateCopy({ worktree, checkout }: PrivateCopy): string {
  return [
    `Your folder, ${worktree}, is a private copy of the project (a git worktree). Make all of your changes there.`,
    `The user's own checkout is ${checkout}. When you are given a path in that checkout, use the same path in your copy:`,
    `${checkout}/a/b means ${worktree}/a/b.`,
    "You may read the checkout and other worktrees, but do not change them, not even with a shell command.",
  ].join(" ");
}
