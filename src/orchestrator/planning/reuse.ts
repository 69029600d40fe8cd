import { isDeepStrictEqual } from "node:util";
import type { Gate } from "../../api/params.ts";
import type { Json } from "../../base/json.ts";
import { canonicalJson } from "../../base/json.ts";
import type { AgentProfile } from "../../config/agents/profile.ts";
import type { Child, RunState } from "../domain/state.ts";
import { verdictOf } from "../domain/state.ts";
import { handoffStatus } from "../domain/worktree-state.ts";
import type { AgentDriver } from "../ports/agent-driver.ts";
import type { RequestedChild } from "../ports/script-engine.ts";
import { childResult } from "../state/result.ts";
import { addressOf, type Run, type RunChild } from "../state/run.ts";
import type { ChildPlan } from "../storage/schemas/plans.ts";
import { observesCheckout } from "./checkout-state.ts";
import { hasCalledWritingTool } from "./past-sessions.ts";

/** What decides whether a child that a script launches is the same as an earlier one. */
export interface Identity {
  fingerprint: string;
  /** The fingerprint that it would have with another gate. */
  fingerprintWith: (gate: Gate | undefined) => string;
  /** Its agent as the file stands now. A child that continues another has that one's agent. */
  agent?: { digest: string; profile: AgentProfile };
}

/** Plans from before digests were stored have only their agent's profile. */
export function hasSameAgent(plan: ChildPlan, { agent }: Identity): boolean {
  if (!agent || plan.agentDigest) return agent?.digest === plan.agentDigest;
  return canonicalJson(agent.profile) === canonicalJson(plan.agent);
}

/**
 * Whatever the script has heard may have changed what a child would find, even if its params are the same. A stage
 * depends on what was heard before its lane began, and on the stage before, which its fingerprint names.
 */
export function knowsOnlyReused(retry: Run, { stage }: RequestedChild): boolean {
  const known = retry.state.byScriptKey.get(stage?.previous ?? "")?.launchedAfter;
  return (
    retry.state.spec.retryOf !== undefined && wasAllReused(retry.state.received.slice(0, known), retry.state)
  );
}

/** Whether the child that an earlier run launched knew no more than the retry has reused, and saw the same checkout. */
export function hadSameKnowledge(retry: Run, earlier: Run, launched: Child): boolean {
  const receivedBefore = earlier.state.received.slice(0, launched.launchedAfter);
  if (launched.supersededAt !== undefined || !wasAllReused(receivedBefore, retry.state)) return false;

  const origin = earlier.origin(launched.plan.key);
  if (!observesCheckout(origin)) return true;

  // Where a change cannot be ruled out, only a verdict is too important to reuse.
  const line = [retry, ...retry.ancestors()];
  const hasVerdict = verdictOf(origin.child.success) !== undefined;
  return !line
    .slice(0, line.indexOf(earlier))
    .some(({ state }) => state.spec.hasCheckoutChanged ?? hasVerdict);
}

/** The plan for a child that a retry takes from an earlier run, if one has done the same work on the same knowledge. */
export async function reusedPlan(
  driver: AgentDriver,
  retry: Run,
  launching: RequestedChild,
  identity: Identity,
): Promise<ChildPlan | undefined> {
  const { key } = launching;
  if (!knowsOnlyReused(retry, launching)) return undefined;

  // The user may have resumed the child of an older run since a newer one did it again.
  const [latest] = (await candidatesFor(driver, retry, key, identity)).toSorted(
    (a, b) => b.endedAt - a.endedAt,
  );
  if (!latest) return undefined;
  const { earlier, origin, success } = latest;

  // Reused results reach the script first and in their old order, so races have their old winners.
  const { received } = earlier.state;
  const place = received.findIndex(({ outcome }) => outcome.type === "result" && outcome.result.key === key);
  const order = (place < 0 ? received.length : place) - received.length - 1;

  const handoff = origin.run.handoffOf(origin.child);
  const result = childResult(origin, success, success.revision);
  return {
    ...origin.child.plan,
    worktree: undefined,
    takesOver: undefined,
    sharedWorktree: handoff && { ...addressOf(handoff), path: handoff.worktree.path },
    reused: { run: origin.run.id, prompt: success.prompt, order, result },
  };
}

interface Candidate {
  /** The run that launched it, and the one that did its work. */
  earlier: Run;
  origin: RunChild;
  success: NonNullable<Child["success"]>;
  endedAt: number;
}

/** The successes under this key that still stand, nearest first. */
async function candidatesFor(
  driver: AgentDriver,
  retry: Run,
  key: string,
  identity: Identity,
): Promise<Candidate[]> {
  const candidates: Candidate[] = [];
  const passedOver: RunChild[] = [];

  for (const earlier of retry.ancestors()) {
    const launched = earlier.state.byScriptKey.get(key);
    if (!launched) continue;

    const isSame =
      launched.plan.fingerprint === identity.fingerprint && hasSameAgent(launched.plan, identity);
    if (isSame && launched.isOutdated) break;

    const origin = earlier.origin(launched.plan.key);
    const { phase } = origin.child;
    const success = isSame && validSuccess(origin);
    if (!success || phase.state !== "settled" || !hadSameKnowledge(retry, earlier, launched)) {
      passedOver.push(origin);
      continue;
    }

    // What it left in the checkout, another go at it may since have written over.
    const others = origin.run.handoffOf(origin.child)
      ? []
      : passedOver.filter(({ child }) => child !== origin.child);
    if ((await Promise.all(others.map((each) => mayHaveChangedCheckout(driver, each)))).includes(true)) break;
    candidates.push({ earlier, origin, success, endedAt: phase.at });
  }
  return candidates;
}

export async function mayHaveChangedCheckout(driver: AgentDriver, runChild: RunChild): Promise<boolean> {
  return !runChild.run.handoffOf(runChild.child) && hasCalledWritingTool(driver, runChild);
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
export function validSuccess({ run, child }: RunChild): Child["success"] {
  const { success, revision } = child;
  return !hasLostHandoff({ run, child }) && success?.revision === revision ? success : undefined;
}

export function hasLostHandoff({ run, child }: RunChild): boolean {
  const handoff = run.handoffOf(child);
  return Boolean(
    handoff && (handoff.worktree.isExpired || handoffStatus(handoff.child, handoff.worktree) === "discarded"),
  );
}

/** A child that has been resumed since it was heard is no longer the outcome that the script knew. */
function wasAllReused(received: RunState["received"], retry: RunState): boolean {
  return received.every(({ outcome }) => {
    if (outcome.type === "reply") return true;

    const reused = retry.byScriptKey.get(outcome.result.key)?.plan.reused;
    return reused?.result.runId === outcome.result.runId && reused.prompt === outcome.prompt;
  });
}
