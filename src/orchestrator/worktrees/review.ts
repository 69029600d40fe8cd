import { LanesError } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import type { ChangedFile, HandoffView } from "../../protocol/runs.ts";
import type { Child, Worktree } from "../store/state.ts";
import { handoffView } from "../store/view.ts";
import { changesBetween } from "./changes.ts";
import { Git } from "./git.ts";

// What the diff editor shows. It comes from the repository's objects, so it outlasts the worktree.

export function worktreeOf({ worktree, plan }: Child): Worktree {
  if (worktree) return worktree;
  throw new LanesError("refused", `"${plan.key}" has no handoff: it did not run in a worktree.`);
}

/** Never stands an empty or an older patch in for one that is not there. */
export function capturedHandoff(child: Child): HandoffView {
  const { captureFailure } = worktreeOf(child);
  if (captureFailure) throw new LanesError("git_failed", captureFailure);

  const handoff = handoffView(child);
  if (handoff && handoff.state !== "pending") return handoff;
  throw new LanesError(
    "refused",
    `"${child.plan.key}" is still at work, and has no patch yet. Wait for it, or stop it.`,
  );
}

export async function handoffFiles(child: Child): Promise<ChangedFile[]> {
  const { source, captures } = worktreeOf(child);
  const { baseCommit: base } = capturedHandoff(child);
  const capture = captures.at(-1);

  return capture ? (await changesBetween(new Git({ cwd: source }), base, capture.tree)).files : [];
}

export async function readHandoffFile(child: Child, object: string): Promise<Buffer> {
  const git = new Git({ cwd: worktreeOf(child).source });

  if (Number(await git.line("cat-file", "-s", object)) > limits.viewedFileBytes) {
    throw new LanesError("limit", "This file is over 50 MiB, too large to show. The patch holds all of it.");
  }
  return git.bytes("cat-file", "blob", object);
}
