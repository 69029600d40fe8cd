import { readFile } from "node:fs/promises";
import { ifMissing } from "../../base/errors.ts";
import { oneLine } from "../../base/text.ts";
import type { Presence } from "../domain/child-observation.ts";
import type { Attempt } from "../domain/state.ts";
import type { AgentConnection } from "./connection.ts";
import type { ChildContext } from "./context.ts";

/** An orderly exit counts as a close by the user only if the host and the backend outlive it by this long. */
const confirmCloseMs = 3000;
const launcherMs = 60_000;

/** Observes the process and the bridge of an open attempt. Changes nothing. */
export async function observePresence(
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
    const reason = byUs ? "its terminal did not start" : "its host exited while it was starting";
    return { type: "unstarted", byUs, reason };
  }

  if (state.bridge) return { type: "joined", quietMs: clock.elapsed() - state.lastActiveAt };
  if (!(await executor.hasExited(child, attempt))) return { type: "silent", forMs: silentMs };

  if (state.leavingAt !== undefined && clock.elapsed() - state.leavingAt < confirmCloseMs)
    return { type: "leaving" };
  const { backendLoss, hasMachineRestarted } = await executor.circumstancesOfExit(child, attempt);
  if (state.leavingAt !== undefined && !backendLoss) return { type: "closed" };

  const { plan, prompt } = child;
  const ending = await agent.readEnding(run.layout.session(plan), prompt.offset, Boolean(plan.outputSchema));
  const stderr = await readFile(run.layout.stderr(plan, attempt.number), "utf8").catch(ifMissing);

  let reason = backendLoss ?? "its pi process died";
  if (!backendLoss && attempt.backend === "headless" && child.backend !== "headless")
    reason = "you opened its terminal";
  if (stderr?.trim() && ending.type === "unasked")
    reason = `pi exited with: ${oneLine(context.environment.mask(stderr), 600)}`;
  if (hasMachineRestarted) reason = "the machine restarted";

  const fatalError = agent.fatalStartError(child, stderr ?? "");
  return { type: "dead", startedAt: attempt.startedAt, ending, reason, fatalError };
}
