import { readFile } from "node:fs/promises";
import { ifMissing } from "../../base/errors.ts";
import { oneLine } from "../../base/text.ts";
import type { Presence } from "../domain/child-decision.ts";
import type { Attempt } from "../domain/state.ts";
import type { AgentConnection } from "./connection.ts";
import type { ChildContext } from "./context.ts";

/** By how long the host and the backend must outlive an orderly exit for it to have been the person's will. */
const witnessMs = 3000;
const launcherMs = 60_000;

/** Gathers what can be known of an attempt that is not over. It changes nothing. */
export async function presenceOf(
  context: ChildContext,
  attempt: Attempt,
  { state }: AgentConnection,
): Promise<Presence> {
  const { services, run, child } = context;
  const { agent, clock, executor } = services;
  const silentMs = clock.elapsed() - state.silentSince;

  if (!attempt.redeemed) {
    if (silentMs < launcherMs && (await executor.isStarting(child, attempt))) return { type: "starting" };
    const byUs = attempt.startedAt >= services.startedAt;
    return {
      type: "unstarted",
      byUs,
      reason: byUs ? "its terminal did not start" : "its host went as it was starting",
    };
  }

  if (state.bridge) return { type: "joined", quietMs: clock.elapsed() - state.lastSignAt };
  if (!(await executor.hasExited(child, attempt))) return { type: "silent", forMs: silentMs };

  if (state.leavingAt !== undefined && clock.elapsed() - state.leavingAt < witnessMs)
    return { type: "leaving" };
  const { backendLoss, hasMachineRestarted } = await executor.circumstancesOfExit(child, attempt);
  if (state.leavingAt !== undefined && !backendLoss) return { type: "closed" };

  const ending = await agent.readEnding(
    run.layout.session(child.plan),
    child.prompt.offset,
    child.plan.outputSchema !== undefined,
  );
  const complaint = await readFile(run.layout.stderr(child.plan, attempt.number), "utf8").catch(ifMissing);

  let reason = backendLoss ?? "its pi process died";
  if (!backendLoss && attempt.backend === "headless" && child.backend !== "headless")
    reason = "you opened its terminal";
  if (complaint?.trim() && ending.type === "unasked")
    reason = `pi exited with: ${oneLine(context.environment.mask(complaint), 600)}`;
  if (hasMachineRestarted) reason = "the machine restarted";

  const fatalError = agent.fatalStartError(child, complaint ?? "");
  return { type: "dead", startedAt: attempt.startedAt, ending, reason, fatalError };
}
