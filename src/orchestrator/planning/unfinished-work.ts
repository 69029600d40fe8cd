import { continuePrompt, wasNeverAsked } from "../children/continuation.ts";
import { modelOf } from "../domain/child-abilities.ts";
import { type Child, currentChildren, hasConversation, needsOnlyGate } from "../domain/state.ts";
import type { AgentDriver } from "../ports/agent-driver.ts";
import type { RequestedChild } from "../ports/script-engine.ts";
import { addressOf, type Run, type RunChild } from "../state/run.ts";
import { unreadSteers } from "../state/views.ts";
import type { Success } from "../storage/schemas/entries.ts";
import type { ChildPlan } from "../storage/schemas/plans.ts";
import { hasTakenStep } from "./past-sessions.ts";
import type { ChildPlace } from "./placement.ts";
import {
  hadSameKnowledge,
  hasLostHandoff,
  hasSameAgent,
  type Identity,
  knowsOnlyReused,
  mayHaveChangedCheckout,
  validSuccess,
} from "./reuse.ts";
import { continuedTask } from "./task-prompts.ts";

// Finds earlier work that cannot be reused as it is, but that can be continued instead of being paid for again.

interface UnfinishedWork {
  origin: RunChild;
  /** The child had answered, and only its gate has to run. */
  answer?: Success;
  /** The user's steers that the child never read. */
  steers: string[];
  /** A later prompt that the child was given and never read, such as the output of its failed gate. */
  unreadPrompt?: string;
  /** Set if the child worked in the checkout, and the checkout is now on another branch. */
  branchNote?: string;
}

/** Finds the earlier child whose conversation and worktree a retry continues. Its gate may have been edited since. */
export async function unfinishedWork(
  driver: AgentDriver,
  retry: Run,
  requested: RequestedChild,
  identity: Identity,
): Promise<UnfinishedWork | undefined> {
  if (retry.state.spec.isFresh || !knowsOnlyReused(retry, requested)) return undefined;

  for (const earlier of retry.ancestors()) {
    const launched = earlier.state.byScriptKey.get(requested.key);
    const origin = launched && earlier.origin(launched.plan.key);
    if (!origin || !hasConversation(origin.child)) continue;

    const { plan } = launched;
    const withOtherGate = [identity.fingerprintWith(plan.gate), identity.fingerprintWith(undefined)];
    const isSame = [identity.fingerprint, ...withOtherGate].includes(plan.fingerprint);
    const isUsable =
      isSame && hasSameAgent(plan, identity) && !launched.isOutdated && !hasLostHandoff(origin);
    if (!isUsable || !hadSameKnowledge(retry, earlier, launched) || !(await hasTakenStep(driver, origin)))
      return undefined;

    const answer = answerOf(origin);
    // With the same gate, a success that was not reused must be outdated.
    if (validSuccess(origin) && plan.fingerprint === identity.fingerprint) return undefined;

    const [before, now] = [origin.run.state.branch, retry.state.branch];
    const hasSwitched = !origin.run.handoffOf(origin.child) && before !== undefined && before !== now;
    const branchNote = hasSwitched ? `The checkout was on ${before}, and is now on ${now}.` : undefined;
    if (branchNote)
      retry.note(`${branchNote} Unfinished children continue there. To start them over, retry with --fresh.`);
    const { prompt, plan: own } = origin.child;
    const unreadPrompt =
      (prompt.number > 1 || own.takesOver) && (await wasNeverAsked(driver, origin)) ? prompt.text : undefined;
    return { origin, answer, steers: answer ? [] : unreadSteers(origin), unreadPrompt, branchNote };
  }
  return undefined;
}

function answerOf(origin: RunChild): Success | undefined {
  const { plan, prompt } = origin.child;
  const given =
    validSuccess(origin) ??
    prompt.gated ??
    (needsOnlyGate(origin.child) ? plan.takesOver?.answer : undefined);
  // What an earlier gate printed is no part of the child's answer.
  const structuredOutput = plan.gate?.output ? undefined : given?.structuredOutput;
  return given && { state: "complete", output: given.output, outputPath: given.outputPath, structuredOutput };
}

/**
 * Returns whether a replayed script can adopt a superseded child. It cannot if the child worked in the checkout, and
 * another child that has finished since may have changed the checkout.
 */
export async function isAdoptable(
  driver: AgentDriver,
  run: Run,
  child: Child,
  identity: Identity,
): Promise<boolean> {
  const { plan, supersededAt = Infinity } = child;
  const isSame = plan.fingerprint === identity.fingerprint && hasSameAgent(plan, identity);
  if (!isSame || hasLostHandoff({ run, child })) return false;
  if (run.handoffOf(child)) return true;

  const since = currentChildren(run.state).filter(
    ({ phase, success }) => success && phase.state === "settled" && phase.at >= supersededAt,
  );
  const changes = await Promise.all(since.map((child) => mayHaveChangedCheckout(driver, { run, child })));
  return !changes.includes(true);
}

/** Changes a new child's plan so that it continues the earlier conversation, on the earlier model. */
export function takingOver<Plan extends Pick<ChildPlan, "agent">>(
  plan: Plan,
  { origin, answer, steers, unreadPrompt, branchNote }: UnfinishedWork,
  place: ChildPlace,
): Plan {
  const { reported, plan: earlier } = origin.child;
  const { pattern: model, provider } = modelOf(origin.child);
  const unfinished = origin.run
    .nested([origin.child])
    .filter(({ state }) => state.ending?.state === "stopped");
  const prompt = [
    unreadPrompt ?? continuePrompt,
    unfinished.length > 0 &&
      `These runs of yours were stopped with you: ${unfinished.map(({ id }) => id).join(", ")}. To finish one without paying for its work again, use the action "retry".`,
    branchNote,
  ]
    .filter(Boolean)
    .join(" ");

  return {
    ...plan,
    worktree: undefined,
    sharedWorktree: undefined,
    ...place,
    agent: { ...plan.agent, thinking: reported.thinking ?? earlier.agent.thinking },
    model,
    provider,
    isFork: undefined,
    continues: addressOf(origin),
    takesOver: { prompt: continuedTask(prompt, earlier.cwd, place), answer, steers },
  };
}
