import { isDeepStrictEqual } from "node:util";
import type { Gate } from "../../api/params.ts";
import { canonicalJson, type Json } from "../../base/json.ts";
import type { AgentProfile } from "../../config/agents/profile.ts";
import { type Child, type RunState, verdictOf } from "../domain/state.ts";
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
  /** Returns the fingerprint that the child would have with another gate. */
  fingerprintWith: (gate: Gate | undefined) => string;
  /** The agent as its file defines it now. Absent for a child that continues another, and so keeps that child's agent. */
  agent?: { digest: string; profile: Partial<AgentProfile> };
}

/** Compares agents by digest. Plans from before digests were stored are compared by the agent's profile. */
export function hasSameAgent(plan: ChildPlan, { agent }: Identity): boolean {
  if (!agent || plan.agentDigest) return agent?.digest === plan.agentDigest;
  return (
    canonicalJson(agent.profile) ===
    canonicalJson({ ...plan.agent, systemPrompt: agent.profile.systemPrompt && plan.agent.systemPrompt })
  );
}

/**
 * Returns whether every outcome that the child depends on was reused. Any new outcome may have changed what the child
 * would find, even with the same params. A stage depends on the outcomes from before its lane began, and on the
 * previous stage, which its fingerprint names.
 */
export function knowsOnlyReused(retry: Run, { stage }: RequestedChild): boolean {
  const known = retry.state.byScriptKey.get(stage?.previous ?? "")?.launchedAfter;
  return (
    retry.state.spec.retryOf !== undefined && wasAllReused(retry.state.received.slice(0, known), retry.state)
  );
}

/** Returns whether an earlier child depended only on outcomes that the retry has reused, and saw the same checkout. */
export function hadSameKnowledge(retry: Run, earlier: Run, launched: Child): boolean {
  const receivedBefore = earlier.state.received.slice(0, launched.launchedAfter);
  if (launched.supersededAt !== undefined || !wasAllReused(receivedBefore, retry.state)) return false;

  const origin = earlier.origin(launched.plan.key);
  if (!observesCheckout(origin)) return true;

  // If we do not know whether the checkout has changed, only a verdict is too important to reuse.
  const line = [retry, ...retry.ancestors()];
  const hasVerdict = verdictOf(origin.child.success) !== undefined;
  return !line
    .slice(0, line.indexOf(earlier))
    .some(({ state }) => state.spec.hasCheckoutChanged ?? hasVerdict);
}

/** Returns a plan that reuses a child of an earlier run, if one has done the same work with the same knowledge. */
export async function reusedPlan(
  driver: AgentDriver,
  retry: Run,
  requested: RequestedChild,
  identity: Identity,
): Promise<ChildPlan | undefined> {
  const { key } = requested;
  if (!knowsOnlyReused(retry, requested)) return undefined;

  // The user may have resumed the child of an older run since a newer one did it again.
  const candidates = await candidatesFor(driver, retry, key, identity);
  const [latest] = candidates.toSorted((a, b) => b.endedAt - a.endedAt);
  if (!latest) return undefined;
  const { earlier, origin, success } = latest;

  // Reused results reach the script first and in their old order, so each race has the same winner as before.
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
  /** `earlier` launched the child, and `origin` is where its work was done. */
  earlier: Run;
  origin: RunChild;
  success: NonNullable<Child["success"]>;
  endedAt: number;
}

/** Returns the successes under this key that are still valid, the nearest first. */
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
    const success = isSame && validSuccess(origin);
    if (!success || !hadSameKnowledge(retry, earlier, launched)) {
      passedOver.push(origin);
      continue;
    }

    // A later try at the same task may have overwritten what this child left in the checkout.
    const others = origin.run.handoffOf(origin.child)
      ? []
      : passedOver.filter(({ child }) => child !== origin.child);
    if ((await Promise.all(others.map((each) => mayHaveChangedCheckout(driver, each)))).includes(true)) break;
    // A follow-up may have begun since the retry did. The answer stands, as it would if that had come a moment later.
    const endedAt = origin.child.outcomes.at(-1)?.endedAt ?? 0;
    candidates.push({ earlier, origin, success, endedAt });
  }
  return candidates;
}

export async function mayHaveChangedCheckout(driver: AgentDriver, runChild: RunChild): Promise<boolean> {
  return !runChild.run.handoffOf(runChild.child) && hasCalledWritingTool(driver, runChild);
}

/** Returns a value of the mission's state as the retried runs first found it, unless another run has changed it since. */
export function stateAsFound(run: Run, name: string, current: Json | undefined): Json | undefined {
  if (run.state.stateChanges.has(name)) return current;

  let value = current;
  for (const { state } of run.ancestors()) {
    const change = state.spec.mission?.id === run.state.spec.mission?.id && state.stateChanges.get(name);
    if (change && isDeepStrictEqual(change.to, value)) value = change.from;
  }
  return value;
}

/** Returns the child's answer, unless its handoff is gone or an unfinished later prompt has changed that handoff. */
export function validSuccess({ run, child }: RunChild): Child["success"] {
  const { success, revision } = child;
  return !hasLostHandoff({ run, child }) && success?.revision === revision ? success : undefined;
}

export function hasLostHandoff({ run, child }: RunChild): boolean {
  const handoff = run.handoffOf(child);
  if (!handoff) return false;
  return handoff.worktree.isExpired || handoffStatus(handoff.child, handoff.worktree) === "discarded";
}

/** Returns whether the retry reused all of these outcomes. A child that was resumed since then has a different outcome. */
function wasAllReused(received: RunState["received"], retry: RunState): boolean {
  return received.every(({ outcome }) => {
    if (outcome.type === "reply") return true;

    const reused = retry.byScriptKey.get(outcome.result.key)?.plan.reused;
    return reused?.result.runId === outcome.result.runId && reused.prompt === outcome.prompt;
  });
}
