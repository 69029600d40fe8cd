import { existsSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { LanesError } from "../../protocol/errors.ts";
import type { Json } from "../../protocol/params.ts";
import type { SteerReceipt } from "../../protocol/runs.ts";
import { entriesIn } from "../../protocol/session-file.ts";
import { blocksOf, contactTool, handInTool } from "../../protocol/transcript.ts";
import { readingTools } from "../agents/tools.ts";
import type { ChildPlan } from "../store/plans.ts";
import { childResult } from "../store/result.ts";
import { addressOf, type Placed, type Run } from "../store/runs.ts";
import type { Child, RunState } from "../store/state.ts";
import { handoffStatus } from "../store/worktree-state.ts";
import type { Launching } from "./sandbox/messages.ts";

/** The plan for a child that a retry takes from an earlier run, if one has done the same work on the same knowledge. */
export async function reusedPlan(
  retry: Run,
  { key, stage }: Launching,
  fingerprint: string,
): Promise<ChildPlan | undefined> {
  // Whatever the script has heard may have changed what this child would find, even if its params are the same.
  // A stage depends on what was heard before its lane began, and on the stage before, which its fingerprint names.
  const known = retry.state.children.get(stage?.previous ?? "")?.launchedAfter;
  if (!retry.state.spec.retryOf || !wasAllReused(retry.state.heard.slice(0, known), retry.state))
    return undefined;

  // A person may have resumed the child of an older run since a newer one did it again.
  const [latest] = (await candidatesFor(retry, key, fingerprint)).toSorted((a, b) => b.endedAt - a.endedAt);
  if (!latest) return undefined;
  const { earlier, origin, success } = latest;

  // Reused results reach the script first and in their old order, so races have their old winners.
  const { heard } = earlier.state;
  const place = heard.findIndex(({ outcome }) => outcome.type === "result" && outcome.result.key === key);
  const order = (place < 0 ? heard.length : place) - heard.length - 1;

  const handoff = origin.run.handoffOf(origin.child);
  const result = childResult(origin, success, success.revision);
  return {
    ...origin.child.plan,
    worktree: undefined,
    guestOf: handoff && { ...addressOf(handoff), path: handoff.worktree.path },
    reused: { run: origin.run.id, brief: success.brief, order, result },
  };
}

interface Candidate {
  /** The run that launched it, and the one that did its work. */
  earlier: Run;
  origin: Placed;
  success: NonNullable<Child["success"]>;
  endedAt: number;
}

/** The successes under this key that still stand, nearest first. */
async function candidatesFor(retry: Run, key: string, fingerprint: string): Promise<Candidate[]> {
  const candidates: Candidate[] = [];
  const passedOver: Placed[] = [];

  for (const earlier of retry.ancestors()) {
    const launched = earlier.state.children.get(key);
    if (!launched) continue;

    const isSame = launched.plan.fingerprint === fingerprint;
    if (isSame && launched.isOutdated) break;

    const origin = earlier.origin(key);
    const { phase } = origin.child;
    const success = isSame && standingSuccess(origin);
    const heardBefore = earlier.state.heard.slice(0, launched.launchedAfter);
    if (!success || phase.state !== "settled" || !wasAllReused(heardBefore, retry.state)) {
      passedOver.push(origin);
      continue;
    }

    // What it left in the checkout, another go at it may since have written over.
    const others = origin.run.handoffOf(origin.child)
      ? []
      : passedOver.filter(({ child }) => child !== origin.child);
    if ((await Promise.all(others.map(mayHaveChangedCheckout))).includes(true)) break;
    candidates.push({ earlier, origin, success, endedAt: phase.at });
  }
  return candidates;
}

async function mayHaveChangedCheckout({ run, child }: Placed): Promise<boolean> {
  const session = run.layout.session(child.plan);
  if (run.handoffOf(child) || !existsSync(session)) return false;

  const harmless = [...readingTools, handInTool, contactTool];
  let inherited = child.inheritedEntries ?? 0;

  for await (const { entry } of entriesIn(session)) {
    if (entry.type === "session" || inherited-- > 0) continue;
    const blocks = entry.message ? blocksOf(entry.message) : [];
    if (blocks.some(({ type, name = "" }) => type === "toolCall" && !harmless.includes(name))) return true;
  }
  return false;
}

/**
 * Refuses a steer for a reused child that the script did not send when the child did its work. That cannot be known at
 * its launch, so it is the next retry that does the child again.
 */
export function checkSteerOfReused(retry: Run, child: Child, message: string): void {
  const { key, reused } = child.plan;
  if (!reused) return;

  const origin = retry.origin(key);
  const steers = [...origin.child.steers.values()].filter(({ id }) => id.startsWith(`${origin.run.id}.`));
  if (steers.some((each) => each.message === message) || comesTooLate(retry, origin, steers.length)) return;

  retry.record({ type: "child.outdated", key });
  throw new LanesError(
    "refused",
    `"${key}" was reused, and its answer does not rest on this steer. Retry this run to do it again.`,
  );
}

/** Whether a steer would have been missed in any case. Only the words of the first ones, which came in time, are on record. */
function comesTooLate(retry: Run, { run, child: { plan } }: Placed, inTime: number): boolean {
  const receiptsIn = ({ state }: Run): SteerReceipt[] =>
    [...state.replies.values()]
      .map(({ reply }) => reply.value as unknown as SteerReceipt)
      .filter((value) => value?.key === plan.key && ["queued", "delivered", "missed"].includes(value.state));

  const isHeard = retry.state.heard.some(
    ({ outcome }) => outcome.type === "result" && outcome.result.key === plan.key,
  );
  const sentBefore = receiptsIn(retry).length;
  return isHeard || (sentBefore >= inTime && sentBefore < receiptsIn(run).length);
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
  const { success, revision } = child;
  const handoff = run.handoffOf(child);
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
