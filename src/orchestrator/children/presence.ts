import { readFile } from "node:fs/promises";
import { ifMissing } from "../../protocol/errors.ts";
import { identify, liveness } from "../../protocol/processes.ts";
import { oneLine } from "../../protocol/wording.ts";
import type { Attempt, Child } from "../store/state.ts";
import { modelOf } from "./command.ts";
import { type Charge, type Contact, seatOf } from "./contact.ts";
import { readEnding } from "./transcript.ts";
import type { Presence } from "./verdict.ts";

/** By how long the host and the backend must outlive an orderly exit for it to have been the person's will. */
const witnessMs = 3000;
const launcherMs = 60_000;

/** Only on proof. */
export async function isGone(
  { services, child }: Pick<Charge, "services" | "child">,
  attempt: Attempt,
): Promise<boolean> {
  if (!attempt.redeemed || services.backends[attempt.backend].sharing?.hasLeft(seatOf(child, attempt)))
    return true;
  return (await liveness(attempt.redeemed.process)) === "dead";
}

/** Gathers what can be known of an attempt that is not over. It changes nothing. */
export async function presenceOf(charge: Charge, attempt: Attempt, { heard }: Contact): Promise<Presence> {
  const { services, run, child } = charge;
  const backend = services.backends[attempt.backend];
  const seat = seatOf(child, attempt);
  const silentMs = performance.now() - heard.silentSince;

  if (!attempt.redeemed) {
    if (silentMs < launcherMs && (await backend.holds(seat))) return { type: "starting" };
    const byUs = attempt.startedAt >= services.startedAt;
    return {
      type: "unstarted",
      byUs,
      reason: byUs ? "its terminal did not start" : "its host went as it was starting",
    };
  }

  if (heard.bridge) return { type: "joined", quietMs: performance.now() - heard.lastSignAt };
  if (!(await isGone(charge, attempt))) return { type: "silent", forMs: silentMs };

  if (heard.leavingAt !== undefined && performance.now() - heard.leavingAt < witnessMs)
    return { type: "leaving" };
  const wasOutlived = await backend.outlived(seat);
  if (heard.leavingAt !== undefined && wasOutlived) return { type: "closed" };

  const ending = await readEnding(
    run.layout.session(child.plan),
    child.brief.offset,
    child.plan.outputSchema !== undefined,
  );
  const complaint = await readFile(run.layout.stderr(child.plan, attempt.number), "utf8").catch(ifMissing);

  let reason = wasOutlived ? "its pi process died" : backend.loss;
  if (wasOutlived && attempt.backend === "headless" && child.backend !== "headless")
    reason = "you opened its terminal";
  if (complaint?.trim() && ending.type === "unasked")
    reason = `pi exited with: ${oneLine(charge.environment.mask(complaint), 600)}`;
  if (attempt.redeemed.process.boot !== (await identify(process.pid))?.boot) reason = "the machine restarted";

  const isModelUnknown = /Unknown provider "|Model ".*" not found\./.test(complaint ?? "");
  const fatalError = isModelUnknown ? unknownModel(child) : undefined;
  return { type: "dead", startedAt: attempt.startedAt, ending, reason, fatalError };
}

function unknownModel(child: Child): string {
  const { name, extensions } = child.plan.agent;
  const advice = extensions
    ? `If an extension provides it, add that extension to the "extensions" of the agent ${name}.`
    : child.backend === "headless" && modelOf(child).provider === "llama.cpp"
      ? "A headless child cannot use llama.cpp, so use another backend."
      : '"pi --list-models" lists the models that it has.';
  return `pi does not know the model ${modelOf(child).pattern}, and no other model is used in its place. ${advice}`;
}
