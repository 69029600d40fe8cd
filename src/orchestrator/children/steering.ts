import type { SteerParams } from "../../api/params.ts";
import type { SteerReceipt } from "../../api/runs.ts";
import { limits } from "../../base/limits.ts";
import { queuedSteers } from "../domain/state.ts";
import type { Clock } from "../ports/clock.ts";
import { timeoutSignal } from "../ports/clock.ts";
import type { RunChild } from "../state/run.ts";

const defaultAckMs = 3000;

/** Sends a child a message, once for each id, and waits a little to hear that it was consumed. */
export async function steer(
  clock: Clock,
  { run, child }: RunChild,
  { id, message, mode = "steer", ackTimeoutMs }: SteerParams & { id: string },
  signal: AbortSignal,
): Promise<SteerReceipt> {
  const { key } = child.plan;

  if (!child.steers.has(id)) {
    if (child.phase.state === "settled" || child.prompt.gated || child.stop) {
      // A retry's script steers a reused child as it did before.
      const earlier = child.plan.reused ? [...run.origin(key).child.steers.values()] : [];
      const hasHadIt = earlier.some((each) => each.message === message && each.state === "delivered");
      return receiptOf(key, hasHadIt ? "delivered" : "missed");
    }
    if (queuedSteers(child).length >= limits.queuedSteers) {
      const error = `"${key}" has ${limits.queuedSteers} messages that it has yet to read. Wait until it has.`;
      return { key, state: "failed", error };
    }
    run.record({ type: "child.steered", key, id, message, mode });
  }

  // A follow-up is not read before the turn's end, so nobody waits for that unless they ask to.
  const timeout = timeoutSignal(clock, ackTimeoutMs ?? (mode === "follow_up" ? 0 : defaultAckMs));
  const stateNow = (): "queued" | "delivered" | "missed" => child.steers.get(id)?.state ?? "queued";
  await run
    .until(() => stateNow() !== "queued", AbortSignal.any([signal, timeout]))
    .catch((error: unknown) => {
      if (!timeout.aborted) throw error;
    });
  return receiptOf(key, stateNow());
}

function receiptOf(key: string, state: SteerReceipt["state"]): SteerReceipt {
  return state === "missed"
    ? { key, state, error: `"${key}" had ended. Resume it to tell it more.` }
    : { key, state };
}
