import { type Child, currentAttempt, ownerOf } from "../domain/state.ts";
import type { Executor } from "../ports/executor.ts";

/**
 * Ends the pi of each child's open attempt, and whatever that pi started, while no host supervises them. This
 * records nothing, so the child's next supervisor finds a crash and recovers from it as usual.
 */
export async function endOpenAttempts(executor: Executor, children: Child[]): Promise<void> {
  const open = children.flatMap((child) => {
    const attempt = currentAttempt(child);
    return attempt ? [{ owner: ownerOf(child, attempt), process: attempt.redeemed?.process }] : [];
  });
  if (open.length === 0) return;

  const claim = {
    owners: open.map(({ owner }) => owner),
    processes: open.flatMap(({ process }) => process ?? []),
  };
  await executor.endProcesses(claim, new AbortController().signal);
}
