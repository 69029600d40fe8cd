// A retry shares the worktree of each child that it reuses. Steps that are no longer in the script may have worked
// there.

import { captureLeftBy, handoffStatus, hasMovedSince } from "../domain/worktree-state.ts";
import { addressOf, type Handoff, type Run, type RunChild, workersIn } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import { managerOf } from "../worktrees/manager.ts";
import { authorOf, handoffName } from "./review.ts";

/** Resets each handoff that a completed retry reused to the files that the retry's own children left. */
export async function rewindHandoffs(services: Services, retry: Run): Promise<void> {
  for (const child of retry.state.handoffs.values()) {
    const handoff = child.plan.reused && retry.handoffOf(child);
    if (handoff) await rewind(services, retry, handoff);
  }
}

/** Removes the worktree before it records the earlier capture, so that a crash leaves nothing half changed. */
async function rewind(services: Services, retry: Run, handoff: Handoff): Promise<void> {
  const { run, child, worktree } = handoff;
  const isOwn = ({ child: { plan } }: RunChild): boolean =>
    retry.state.children.get(plan.key)?.plan.id === plan.id;
  const isDropped = (worker: RunChild): boolean => !isOwn(worker) && retry.ancestors().includes(worker.run);

  const workers = workersIn(handoff);
  const [last] = workers.filter(isOwn).toSorted((a, b) => b.child.revision - a.child.revision);
  const wanted = last && captureLeftBy(last.child, worktree);
  const held = worktree.captures.at(-1);
  if (!last || !held || !wanted || hasMovedSince(worktree, last.child.revision) || wanted.tree === held.tree)
    return;

  // Changes that the user or an unrelated run made in the worktree must stay.
  const isUnedited = (): boolean =>
    !["pending", "discarded", "superseded"].includes(handoffStatus(child, worktree)) &&
    workers.some(
      (worker) =>
        (isOwn(worker) || isDropped(worker)) &&
        captureLeftBy(worker.child, worktree)?.tree === worktree.captures.at(-1)?.tree,
    );
  const reason = isUnedited() && (await managerOf(services, handoff).removeIf(isUnedited));
  const subject = `The handoff of "${handoffName(handoff)}"`;

  if (worktree.phase.state === "absent" && isUnedited()) {
    const notice = `${subject} was reset to the files that "${last.child.plan.key}" left. Its previous changes are in ${held.patchPath}`;
    retry.recordAll(
      [run, [{ type: "handoff.captured", key: child.plan.key, capture: wanted, by: addressOf(last) }]],
      [retry, [{ type: "run.noted", notice }]],
    );
  } else if (isDropped(authorOf(handoff))) {
    retry.note(
      `${subject} still holds the work of "${authorOf(handoff).child.plan.key}", which is no longer in the script: ${reason || "the worktree has been changed since then"}. Review the handoff before you apply it.`,
    );
  }
}
