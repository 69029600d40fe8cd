import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { oneLine } from "../../base/text.ts";
import { enclosingCheckout } from "../../platform/project.ts";
import { readBranch } from "../git/base.ts";
import { Git } from "../git/git.ts";
import type { Run, RunChild } from "../state/run.ts";

// A child without a worktree must not continue on a different branch from the one that it was working on.

const detached = "a detached HEAD";

/** Returns the branch of the checkout that holds a folder, or `undefined` if there is no checkout or git fails. */
export async function currentBranch(folder: string): Promise<string | undefined> {
  const checkout = enclosingCheckout(folder);
  if (!checkout) return undefined;

  // This runs at each step of a child, so the usual case reads a file. If the read fails, git is asked instead.
  const head = await readFile(join(checkout, ".git", "HEAD"), "utf8").catch(() => "");
  const named = /^ref: refs\/heads\/(?!\.invalid)(.+)/.exec(head)?.[1];
  return (
    named ??
    readBranch(new Git({ cwd: checkout })).then(
      (branch) => branch ?? detached,
      () => undefined,
    )
  );
}

/** Records a branch switch while the child is alive, so that a later resume does not warn about that switch. */
export async function noteBranch({ run, child }: RunChild): Promise<void> {
  // A switch during a pause was made by the user, and Resume asks them about it.
  if (run.handoffOf(child) || run.state.branch === undefined || child.phase.state === "paused") return;

  const branch = await currentBranch(run.state.spec.cwd);
  if (branch !== undefined && branch !== run.state.branch) run.record({ type: "run.branchSeen", branch });
}

/** Returns the checkout's branch and a sentence about the change, if the run was on a different branch. */
export async function branchChange({ state }: Run): Promise<{ branch: string; text: string } | undefined> {
  const before = state.branch;
  const branch = before === undefined ? undefined : await currentBranch(state.spec.cwd);
  if (before === undefined || branch === undefined || branch === before) return undefined;
  const text = `The run was working on ${oneLine(before)}, and the checkout is now on ${oneLine(branch)}.`;
  return { branch, text };
}
