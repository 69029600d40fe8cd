import type { SteerReceipt } from "../../api/runs.ts";
import { LanesError } from "../../base/errors.ts";
import type { Child } from "../domain/state.ts";
import type { Run, RunChild } from "../state/run.ts";

/**
 * Refuses a steer for a reused child if the script did not send that steer when the child did its work. This cannot be
 * known at the launch, so the child is marked as outdated, and the next retry runs it again.
 */
export function checkSteerOfReused(retry: Run, child: Child, message: string): void {
  const { key, reused } = child.plan;
  if (!reused) return;

  const origin = retry.origin(key);
  const steers = [...origin.child.steers.values()].filter(({ id }) => id.startsWith(`${origin.run.id}.`));
  if (steers.some((each) => each.message === message) || comesTooLate(retry, origin, steers.length)) return;

  retry.record({ type: "child.outdated", key });
  throw new LanesError(
    "reuse_outdated",
    `"${key}" was reused, and its answer does not take this steer into account. Retry this run to run the child again.`,
  );
}

/** Returns whether the child would have missed the steer anyway. The journal has the text only of the steers in time. */
function comesTooLate(retry: Run, { run, child: { plan } }: RunChild, withTimeLimit: number): boolean {
  const receiptsIn = ({ state }: Run): SteerReceipt[] =>
    [...state.replies.values()]
      .map(({ reply }) => reply.value as unknown as SteerReceipt)
      .filter((value) => value?.key === plan.key && ["queued", "delivered", "missed"].includes(value.state));

  const isReceived = retry.state.received.some(
    ({ outcome }) => outcome.type === "result" && outcome.result.key === plan.key,
  );
  const sentBefore = receiptsIn(retry).length;
  return isReceived || (sentBefore >= withTimeLimit && sentBefore < receiptsIn(run).length);
}
