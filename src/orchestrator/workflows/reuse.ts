import { isDeepStrictEqual } from "node:util";
import { LanesError } from "../../protocol/errors.ts";
import type { Json } from "../../protocol/params.ts";
import type { ChildPlan } from "../store/plans.ts";
import { childResult } from "../store/result.ts";
import { addressOf, type Placed, type Run } from "../store/runs.ts";
import type { Child, RunState } from "../store/state.ts";
import { handoffStatus } from "../store/worktree-state.ts";
import type { Launching } from "./sandbox/messages.ts";

/** The plan for a child that a retry takes from an earlier run, if one has done the same work on the same knowledge. */
export function reusedPlan(
  retry: Run,
  { key, stage }: Launching,
  fingerprint: string,
): ChildPlan | undefined {
  // Whatever the script has heard may have changed what this child would find, even if its params are the same.
  // A stage depends on what was heard before its lane began, and on the stage before, which its fingerprint names.
  const known = retry.state.children.get(stage?.previous ?? "")?.launchedAfter;
  if (!retry.state.spec.retryOf || !wasAllReused(retry.state.heard.slice(0, known), retry.state))
    return undefined;

  for (const earlier of retry.ancestors()) {
    const launched = earlier.state.children.get(key);
    if (launched?.plan.fingerprint !== fingerprint) continue;
    if (launched.isOutdated) return undefined;

    const origin = earlier.origin(key);
    const success = standingSuccess(origin);
    const heardBefore = earlier.state.heard.slice(0, launched.launchedAfter);
    if (!success || !wasAllReused(heardBefore, retry.state)) continue;

    // Reused results reach the script first and in their old order, so races have their old winners.
    const { heard } = earlier.state;
    const place = heard.findIndex(({ outcome }) => outcome.type === "result" && outcome.result.key === key);
    const order = (place < 0 ? heard.length : place) - heard.length - 1;

    const { run, child } = origin;
    const handoff = run.handoffOf(child);
    const reused = {
      run: run.id,
      brief: success.brief,
      order,
      result: childResult(origin, success, success.revision),
    };
    return {
      ...child.plan,
      worktree: undefined,
      guestOf: handoff && { ...addressOf(handoff), path: handoff.worktree.path },
      reused,
    };
  }
  return undefined;
}

/**
 * Refuses a steer for a reused child that the script steered otherwise when it did its work. That cannot be known at
 * its launch, so it is the next retry that does the child again.
 */
export function checkSteerOfReused(retry: Run, child: Child, message: string): void {
  const { key, reused } = child.plan;
  if (!reused) return;

  const origin = retry.origin(key);
  const steers = [...origin.child.steers.values()].filter(({ id }) => id.startsWith(`${origin.run.id}.`));
  if (steers.some((each) => each.message === message)) return;
  if (!steers.some(({ state }) => state === "delivered")) return;

  retry.record({ type: "child.outdated", key });
  throw new LanesError(
    "refused",
    `"${key}" was reused, and its answer rests on another steer than this one. Retry this run to do it again.`,
  );
}

/** A retry finds a mission's state as the runs that it retries found it, unless another has changed it since. */
export function stateAsFound(run: Run, name: string, current: Json | undefined): Json | undefined {
  if (run.state.stateChanges.has(name)) return current;

  let value = current;
  for (const { state } of run.ancestors()) {
    const change = state.spec.mission?.id === run.state.spec.mission?.id && state.stateChanges.get(name);
    if (change && isDeepStrictEqual(change.to, value)) value = change.from;
  }
  return value;
}

/** An answer stands unless its handoff is gone, or a later brief has left that half changed. */
function standingSuccess({ run, child }: Placed): Child["success"] {
  const { phase, success, revision } = child;
  const handoff = run.handoffOf(child);
  if (phase.state !== "settled") return undefined;
  if (
    handoff &&
    (handoff.worktree.isExpired || handoffStatus(handoff.child, handoff.worktree) === "discarded")
  )
    return undefined;

  return success?.revision === revision ? success : undefined;
}

/** A child that has been resumed since it was heard is no longer the outcome that the script knew. */
function wasAllReused(heard: RunState["heard"], retry: RunState): boolean {
  return heard.every(({ outcome }) => {
    if (outcome.type === "reply") return true;

    const reused = retry.children.get(outcome.result.key)?.plan.reused;
    return reused?.result.runId === outcome.result.runId && reused.brief === outcome.brief;
  });
}
