// A retry shares the worktree of a child that it reuses, where steps that its script no longer has may have worked too.

import { captureLeftBy, handoffStatus, hasMovedSince } from "../domain/worktree-state.ts";
import { addressOf, type Handoff, type Run, type RunChild, workersIn } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import { managerOf } from "../worktrees/manager.ts";
import { authorOf, handoffName } from "./review.ts";

/** Makes each handoff that a complete retry has reused hold what that retry's own children left. */
export async function rewindHandoffs(services: Services, retry: Run): Promise<void> {
  for (const child of retry.state.handoffs.values()) {
    const handoff = child.plan.reused && retry.handoffOf(child);
    if (handoff) await rewind(services, retry, handoff);
  }
}

/** The worktree is removed first, and made again when it is wanted, so a crash leaves nothing half changed. */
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

  // What a person or some other run has done there is not ours to take out.
  const isAsAStepLeftIt = (): boolean =>
    !["pending", "discarded", "superseded"].includes(handoffStatus(child, worktree)) &&
    workers.some(
      (worker) =>
        (isOwn(worker) || isDropped(worker)) &&
        captureLeftBy(worker.child, worktree)?.tree === worktree.captures.at(-1)?.tree,
    );
  const reason = isAsAStepLeftIt() && (await managerOf(services, handoff).removeIf(isAsAStepLeftIt));
  const subject = `The handoff of "${handoffName(handoff)}"`;

  if (worktree.phase.state === "absent" && isAsAStepLeftIt()) {
    const notice = `${subject} is again as "${last.child.plan.key}" left it. What it held until now is in ${held.patchPath}`;
    retry.recordAll(
      [run, [{ type: "handoff.captured", key: child.plan.key, capture: wanted, by: addressOf(last) }]],
      [retry, [{ type: "run.noted", notice }]],
    );
  } else if (isDropped(authorOf(handoff))) {
    retry.note(
      `${subject} still holds the work of "${authorOf(handoff).child.plan.key}", which this script lacks: ${reason || "it has been worked on since"}. Review it before you apply it.`,
    );
  }
}
