import { continuePrompt } from "../children/continuation.ts";
import { modelOf } from "../domain/child-abilities.ts";
import { type Child, currentChildren, hasConversation, needsOnlyGate } from "../domain/state.ts";
import type { AgentDriver } from "../ports/agent-driver.ts";
import type { RequestedChild } from "../ports/script-engine.ts";
import type { Run, RunChild } from "../state/run.ts";
import { addressOf } from "../state/run.ts";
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

// Work that cannot simply be reused, and that need not be paid for again either.

export interface UnfinishedWork {
  origin: RunChild;
  /** The child had answered, and only its gate has to run. */
  answer?: Success;
  /** What the user sent it and it never read. */
  steers: string[];
  /** It worked in the checkout, which is now on another branch. */
  branchNote?: string;
}

/** The child of an earlier run whose conversation and worktree a retry continues. Its gate may have been edited. */
export async function unfinishedWork(
  driver: AgentDriver,
  retry: Run,
  launching: RequestedChild,
  identity: Identity,
): Promise<UnfinishedWork | undefined> {
  if (retry.state.spec.isFresh || !knowsOnlyReused(retry, launching)) return undefined;

  for (const earlier of retry.ancestors()) {
    const launched = earlier.state.byScriptKey.get(launching.key);
    const origin = launched && earlier.origin(launched.plan.key);
    if (!origin || !hasConversation(origin.child)) continue;

    const { plan } = launched;
    const isSame = [
      identity.fingerprint,
      identity.fingerprintWith(plan.gate),
      identity.fingerprintWith(undefined),
    ].includes(plan.fingerprint);
    const isUsable =
      isSame && hasSameAgent(plan, identity) && !launched.isOutdated && !hasLostHandoff(origin);
    if (!isUsable || !hadSameKnowledge(retry, earlier, launched) || !(await hasTakenStep(driver, origin)))
      return undefined;

    const answer = answerOf(origin);
    // With the same gate, a success that was not reused has been overtaken.
    if (validSuccess(origin) && plan.fingerprint === identity.fingerprint) return undefined;

    const [before, now] = [origin.run.state.branch, retry.state.branch];
    const hasSwitched = !origin.run.handoffOf(origin.child) && before !== undefined && before !== now;
    const branchNote = hasSwitched ? `The checkout was on ${before}, and is now on ${now}.` : undefined;
    if (branchNote)
      retry.note(`${branchNote} Unfinished children continue there. To start them over, retry with --fresh.`);
    return { origin, answer, steers: answer ? [] : unreadSteers(origin), branchNote };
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

/** The script sends its own steers again. */
function unreadSteers({ run, child }: RunChild): string[] {
  return [...child.steers.values()]
    .filter(({ id, state }) => state === "missed" && !id.startsWith(`${run.id}.`))
    .map(({ message }) => message);
}

/**
 * Whether a replayed script can take back a superseded child. One that worked in the checkout cannot, if a child that
 * has finished since may have changed what it found there.
 */
export async function isAdoptable(
  driver: AgentDriver,
  run: Run,
  child: Child,
  identity: Identity,
): Promise<boolean> {
  const { plan, supersededAt = Infinity } = child;
  if (
    plan.fingerprint !== identity.fingerprint ||
    !hasSameAgent(plan, identity) ||
    hasLostHandoff({ run, child })
  )
    return false;
  if (run.handoffOf(child)) return true;

  const since = currentChildren(run.state).filter(
    ({ phase, success }) => success && phase.state === "settled" && phase.at >= supersededAt,
  );
  return !(
    await Promise.all(since.map((each) => mayHaveChangedCheckout(driver, { run, child: each })))
  ).includes(true);
}

/** Makes a new child's plan that of one which continues the earlier conversation, on the earlier model. */
export function takingOver<Plan extends Pick<ChildPlan, "agent">>(
  plan: Plan,
  { origin, answer, steers, branchNote }: UnfinishedWork,
  place: ChildPlace,
): Plan {
  const { reported, plan: earlier } = origin.child;
  const { pattern: model, provider } = modelOf(origin.child);
  const unfinished = origin.run
    .nested([origin.child])
    .filter(({ state }) => state.ending?.state === "stopped");
  const prompt = [
    continuePrompt,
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
