import { readFile } from "node:fs/promises";
import { ifMissing } from "../../base/errors.ts";
import { oneLine } from "../../base/text.ts";
import type { Presence } from "../domain/child-decision.ts";
import type { Attempt } from "../domain/state.ts";
import type { Contact } from "./connection.ts";
import type { Charge } from "./context.ts";

/** By how long the host and the backend must outlive an orderly exit for it to have been the person's will. */
const witnessMs = 3000;
const launcherMs = 60_000;

/** Gathers what can be known of an attempt that is not over. It changes nothing. */
export async function presenceOf(charge: Charge, attempt: Attempt, { heard }: Contact): Promise<Presence> {
  const { services, run, child } = charge;
  const { agent, clock, executor } = services;
  const silentMs = clock.elapsed() - heard.silentSince;

  if (!attempt.redeemed) {
    if (silentMs < launcherMs && (await executor.isStarting(child, attempt))) return { type: "starting" };
    const byUs = attempt.startedAt >= services.startedAt;
    return {
      type: "unstarted",
      byUs,
      reason: byUs ? "its terminal did not start" : "its host went as it was starting",
    };
  }

  if (heard.bridge) return { type: "joined", quietMs: clock.elapsed() - heard.lastSignAt };
  if (!(await executor.hasExited(child, attempt))) return { type: "silent", forMs: silentMs };

  if (heard.leavingAt !== undefined && clock.elapsed() - heard.leavingAt < witnessMs)
    return { type: "leaving" };
  const { backendLoss, hasMachineRestarted } = await executor.circumstancesOfExit(child, attempt);
  if (heard.leavingAt !== undefined && !backendLoss) return { type: "closed" };

  const ending = await agent.readEnding(
    run.layout.session(child.plan),
    child.brief.offset,
    child.plan.outputSchema !== undefined,
  );
  const complaint = await readFile(run.layout.stderr(child.plan, attempt.number), "utf8").catch(ifMissing);

  let reason = backendLoss ?? "its pi process died";
  if (!backendLoss && attempt.backend === "headless" && child.backend !== "headless")
    reason = "you opened its terminal";
  if (complaint?.trim() && ending.type === "unasked")
    reason = `pi exited with: ${oneLine(charge.environment.mask(complaint), 600)}`;
  if (hasMachineRestarted) reason = "the machine restarted";

  const fatalError = agent.fatalStartError(child, complaint ?? "");
  return { type: "dead", startedAt: attempt.startedAt, ending, reason, fatalError };
}
