import { LanesError } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/wording.ts";
import type { Entry } from "../store/entries.ts";
import type { Handoff, Run } from "../store/runs.ts";
import { handoffStatus, isAtWork } from "../store/worktree-state.ts";
import { Git } from "../worktrees/git.ts";
import { checkRetained, finishedCapture, handoffName } from "./review.ts";

// What a person can decide about a handoff, short of applying it.

/** All or none. The supervisors then remove the worktrees that can go. */
export function discard(handoffs: Handoff[]): void {
  const busy = handoffs.find(({ child, worktree }) => isAtWork(child, worktree));
  if (busy) throw new LanesError("refused", `"${handoffName(busy)}" is still at work. Stop it first.`);

  decide(
    "handoff.discarded",
    handoffs.filter((handoff) => !isDiscarded(handoff)),
  );
}

export function bringBack(handoffs: Handoff[]): void {
  for (const handoff of handoffs) checkRetained(handoff);
  decide("handoff.broughtBack", handoffs.filter(isDiscarded));
}

function isDiscarded({ child, worktree }: Handoff): boolean {
  return handoffStatus(child, worktree) === "discarded";
}

function decide(type: "handoff.discarded" | "handoff.broughtBack", handoffs: Handoff[]): void {
  const batches = handoffs.map(({ run, child }): [Run, Entry[]] => [run, [{ type, key: child.plan.key }]]);
  handoffs[0]?.run.runs.record(...batches);
}

/** Keeps the child's own commits, with one more in the person's name for what it left uncommitted. */
export async function createBranch(handoff: Handoff, name: string): Promise<string> {
  const { plan } = handoff.child;
  const capture = finishedCapture(handoff);
  if (!capture?.changes.files)
    throw new LanesError(
      "refused",
      `"${handoffName(handoff)}" changed nothing, so there is nothing to put on a branch.`,
    );

  const git = new Git({ cwd: handoff.worktree.source, isPersonal: true });
  const isCommitted = (await git.line("rev-parse", `${capture.head}^{tree}`)) === capture.tree;
  const commit = isCommitted
    ? capture.head
    : await git.commitTree(capture.tree, [capture.head], oneLine(plan.label ?? plan.task, 72));

  await git.run("branch", "--no-track", "--", name, commit);
  return commit;
}
