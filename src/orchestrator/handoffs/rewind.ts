// A retry shares the worktree of a child that it reuses, where steps that its script no longer has may have worked too.
import type { Services } from "../services.ts";
import { addressOf, type Handoff, type Placed, type Run, workersIn } from "../store/runs.ts";
import { captureLeftBy, isAtWork } from "../store/worktree-state.ts";
import { keeperOf } from "../worktrees/keeper.ts";
import { authorOf } from "./feedback.ts";
import { handoffName } from "./review.ts";

/** Makes each handoff that a complete retry has reused hold what that retry's own children left. */
export async function rewindHandoffs(services: Services, retry: Run): Promise<void> {
  for (const child of retry.state.handoffs.values()) {
    const handoff = child.plan.reused && retry.handoffOf(child);
    const last = handoff && workerToRewindTo(retry, handoff);
    const left = last && captureLeftBy(last.child, handoff.worktree);
    if (!handoff || !last || !left) continue;

    const keeper = keeperOf(services, handoff);
    const former = await keeper.rewind(left, addressOf(last));
    if (former)
      retry.note(
        `The handoff of "${handoffName(handoff)}" is again as "${last.child.plan.key}" left it. What it held until now is in ${former.patchPath}`,
      );
  }
}

/** What a person or some other run has done there since is not ours to take out. */
function workerToRewindTo(retry: Run, handoff: Handoff): Placed | undefined {
  const { worktree } = handoff;
  const isOwn = ({ child: { plan } }: Placed): boolean =>
    retry.state.children.get(plan.key)?.plan.id === plan.id;
  const own = workersIn(handoff).filter(isOwn);
  const [last] = own.toSorted((a, b) => b.child.revision - a.child.revision);

  const left = last && captureLeftBy(last.child, worktree);
  const now = worktree.captures.at(-1)?.tree;
  if (left?.base !== worktree.base || left.tree === now || isAtWork(handoff.child, worktree))
    return undefined;

  const author = authorOf(handoff);
  const holdsDroppedStep = !isOwn(author) && retry.ancestors().includes(author.run);
  const wasRewound = own.some(({ child }) => captureLeftBy(child, worktree)?.tree === now);
  return holdsDroppedStep || wasRewound ? last : undefined;
}
