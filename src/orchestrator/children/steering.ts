import type { SteerParams } from "../../api/params.ts";
import type { SteerReceipt } from "../../api/runs.ts";
import { limits } from "../../base/limits.ts";
import { queuedSteers } from "../domain/state.ts";
import { type Clock, timeoutSignal } from "../ports/clock.ts";
import type { RunChild } from "../state/run.ts";

const defaultAckMs = 3000;

/** Sends a child a message, once for each id, and waits briefly for the child to read it. */
export async function steer(
  clock: Clock,
  { run, child }: RunChild,
  { id, message, mode = "steer", ackTimeoutMs }: SteerParams & { id: string },
  signal: AbortSignal,
): Promise<SteerReceipt> {
  const { key } = child.plan;

  if (!child.steers.has(id)) {
    if (child.phase.state === "settled" || child.prompt.gated || child.stop) {
      // The script of a retry sends a reused child the same steers as before.
      const earlier = child.plan.reused ? [...run.origin(key).child.steers.values()] : [];
      const wasDelivered = earlier.some((each) => each.message === message && each.state === "delivered");
      return receiptOf(key, wasDelivered ? "delivered" : "missed");
    }
    if (queuedSteers(child).length >= limits.queuedSteers) {
      const error = `"${key}" has ${limits.queuedSteers} messages that it has not read yet. Wait until it has read them.`;
      return { key, state: "failed", error };
    }
    run.record({ type: "child.steered", key, id, message, mode });
  }

  // A follow-up is not read until the turn ends, so by default the caller does not wait for it.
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
    ? { key, state, error: `"${key}" had ended. Resume it to send it another message.` }
    : { key, state };
}
