import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { oneLine } from "../../base/text.ts";
import { enclosingCheckout } from "../../platform/project.ts";
import { branchOf } from "../git/base.ts";
import { Git } from "../git/git.ts";
import type { Run, RunChild } from "../state/run.ts";

// A child without a worktree must not continue on another branch than the one that it was working on.

const detached = "a detached HEAD";

/** The branch of the checkout that holds a folder. It is `undefined` without git, or if git cannot say. */
export async function currentBranch(folder: string): Promise<string | undefined> {
  const checkout = enclosingCheckout(folder);
  if (!checkout) return undefined;

  // This is asked at each step of a child, so the usual case starts no process.
  const head = await readFile(join(checkout, ".git", "HEAD"), "utf8").catch(() => "");
  const named = /^ref: refs\/heads\/(?!\.invalid)(.+)/.exec(head)?.[1];
  return (
    named ??
    branchOf(new Git({ cwd: checkout })).then(
      (branch) => branch ?? detached,
      () => undefined,
    )
  );
}

/** To be called while a child is alive. A switch that it makes itself, or lives through, is no surprise to it later. */
export async function noteBranch({ run, child }: RunChild): Promise<void> {
  // While it is paused, a switch is the user's, and Resume asks about it.
  if (run.handoffOf(child) || run.state.branch === undefined || child.phase.state === "paused") return;

  const branch = await currentBranch(run.state.spec.cwd);
  if (branch !== undefined && branch !== run.state.branch) run.record({ type: "run.branchSeen", branch });
}

/** Returns the checkout's branch, with a sentence about it, if that is not the one that the run was on. */
export async function branchChange({ state }: Run): Promise<{ branch: string; text: string } | undefined> {
  const before = state.branch;
  const branch = before === undefined ? undefined : await currentBranch(state.spec.cwd);
  if (before === undefined || branch === undefined || branch === before) return undefined;
  return {
    branch,
    text: `The run was working on ${oneLine(before)}, and the checkout is now on ${oneLine(branch)}.`,
  };
}
