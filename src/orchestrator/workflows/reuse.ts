import type { ChildPlan } from "../store/entries.ts";
import type { Run } from "../store/runs.ts";
import type { Child, RunState } from "../store/state.ts";
import { childResult } from "../store/view.ts";
import { handoffStatus } from "../store/worktree-state.ts";

/** The plan for a child that a retry takes from an earlier run, if one has done the same work on the same knowledge. */
export function reusedPlan(retry: Run, key: string, fingerprint: string): ChildPlan | undefined {
  // Whatever the script has heard may have changed what this child would find, even if its params are the same.
  if (!wasAllReused(retry.state.heard, retry.state)) return undefined;

  for (const earlier of retry.ancestors()) {
    const launched = earlier.state.children.get(key);
    if (launched?.plan.fingerprint !== fingerprint) continue;

    const { run, child } = earlier.origin(key);
    const success = standingSuccess(child);
    const heardBefore = earlier.state.heard.slice(0, launched.launchedAfter);
    if (!success || !wasAllReused(heardBefore, retry.state)) continue;

    // Reused results reach the script first and in their old order, so races have their old winners.
    const { heard } = earlier.state;
    const place = heard.findIndex(({ outcome }) => outcome.type === "result" && outcome.result.key === key);
    const order = (place < 0 ? heard.length : place) - heard.length - 1;

    const result = { ...childResult(run, child), ok: true, output: success.output, error: undefined };
    const reused = { run: run.id, brief: success.brief, order, result };
    return { ...child.plan, worktree: undefined, reused };
  }
  return undefined;
}

/** An answer stands unless its handoff is gone, or a later brief has left that half changed. */
function standingSuccess({ phase, success, worktree }: Child): Child["success"] {
  if (phase.state !== "settled") return undefined;
  if (worktree && (worktree.isExpired || handoffStatus({ phase }, worktree) === "discarded"))
    return undefined;

  const isIntact =
    phase.outcome.state === "complete" || success?.revision === (worktree?.captures.length ?? 0);
  return isIntact ? success : undefined;
}

/** A child that has been resumed since it was heard is no longer the outcome that the script knew. */
function wasAllReused(heard: RunState["heard"], retry: RunState): boolean {
  return heard.every(({ outcome }) => {
    if (outcome.type === "refusal") return true;

    const reused = retry.children.get(outcome.result.key)?.plan.reused;
    return reused?.result.runId === outcome.result.runId && reused.brief === outcome.brief;
  });
}
