import { stat } from "node:fs/promises";
import { ifMissing, LanesError } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import {
  type Child,
  currentAttempt,
  hasLeftForGate,
  needsOnlyGate,
  openQuestions,
  outcomeOf,
} from "../domain/state.ts";
import type { AgentDriver } from "../ports/agent-driver.ts";
import { holdOn } from "../state/holds.ts";
import type { RunChild } from "../state/run.ts";
import { gateName } from "../storage/layout.ts";
import type { Entry, Success } from "../storage/schemas/entries.ts";
import { resumeAdvice } from "./gate.ts";

// Builds the journal entries that continue one child. The caller records them.

export const continuePrompt =
  "You were interrupted. Check the current state before you repeat anything that changes it, then continue your task.";

/** Returns no entries if the child can continue without any. Throws if a resume cannot help the child. */
export async function continuation(
  agent: AgentDriver,
  runChild: RunChild,
  message?: string,
): Promise<Entry[]> {
  const { child } = runChild;
  const { phase, plan, prompt, pauseRequest } = child;
  const { key } = plan;

  const [question] = openQuestions(child);
  const withdrawn: Entry[] = pauseRequest ? [{ type: "child.pauseWithdrawn", key }] : [];
  if (question && (message || !pauseRequest))
    throw refusal(
      child,
      `it waits for the answer to question ${question.id}. Answer the question, or stop the child.`,
    );

  const answer = message ? undefined : unjudgedAnswer(child);
  if (answer)
    return [
      { type: "command.released", name: gateName(plan, prompt.number) },
      { type: "child.gated", key, answer },
    ];
  if (phase.state === "settled" && phase.outcome.state === "complete" && !message)
    throw refusal(child, "it has finished. Give it a message that says what else to do.");
  if (phase.state === "settled" || (await needsPrompt(agent, runChild, message)))
    return promptEntries(agent, runChild, message);

  // A paused child is in the middle of its turn. A prompt would wait for the turn to end, so we send a steer.
  const steer: Entry[] = message ? [{ type: "child.steered", key, id: newId(), message, mode: "steer" }] : [];
  return [...steer, ...withdrawn];
}

/** Returns the entries that give a child a new prompt. A running child reads the prompt when its turn ends. */
export async function promptEntries(
  agent: AgentDriver,
  { run, child }: RunChild,
  message: string | undefined,
): Promise<Entry[]> {
  const { phase, plan, prompt } = child;
  const { key } = plan;
  const isUnread = await wasNeverAsked(agent, { run, child });
  const isSilent = phase.state === "paused" && phase.pause.cause === "silent";
  const isDone =
    currentAttempt(child) && (isSilent || wasRefused(child) || hasLeftForGate(child) || child.stop);

  // Its agent may read the last prompt at any moment. A new prompt would either repeat that one or drop it.
  if (message && isUnread && phase.state === "running" && currentAttempt(child) && !isDone)
    return [{ type: "child.steered", key, id: newId(), message, mode: "follow_up" }];

  const text = isUnread
    ? [prompt.text, message].filter(Boolean).join("\n\n")
    : (message ?? nextPrompt(child));
  const offset = (await stat(run.layout.session(plan)).catch(ifMissing))?.size ?? 0;
  return [
    ...(isDone ? [{ type: "attempt.ended", key } as const] : []),
    { type: "child.prompted", key, text, offset },
  ];
}

/** Returns the answer of a child whose gate was lost or stopped, so that only the gate has to run again. */
function unjudgedAnswer(child: Child): Success | undefined {
  const { prompt, phase, plan } = child;
  const outcome = outcomeOf(child);
  if (!prompt.gated) return outcome && needsOnlyGate(child) ? plan.takesOver?.answer : undefined;

  const wasCutShort =
    outcome?.state === "stopped" || (outcome?.state === "failed" && outcome.partialReason !== undefined);
  return wasCutShort || phase.state === "paused" ? prompt.gated : undefined;
}

async function needsPrompt(
  agent: AgentDriver,
  runChild: RunChild,
  message: string | undefined,
): Promise<boolean> {
  const { child } = runChild;
  const { phase } = child;
  const cause = phase.state === "paused" ? phase.pause.cause : undefined;
  if (cause === "escaped" || cause === "interrupted" || cause === "silent") return true;
  if (message) return child.prompt.gated !== undefined || wasRefused(child) || !holdOn(runChild);

  if (cause === "prompt" && (await wasNeverAsked(agent, runChild))) return true;
  const needsUser = cause === "backend" || cause === "pane" || cause === "prompt";
  if (phase.state === "paused" && needsUser && !child.pauseRequest) throw refusal(child, phase.pause.message);
  // The other pauses wait for something other than a prompt, and the child then continues where it was.
  return false;
}

/** Returns whether the provider refused the child. Its pi would retry before it read a message, so a new pi is needed. */
function wasRefused({ phase }: Child): boolean {
  return phase.state === "paused" && (phase.pause.cause === "provider" || phase.pause.cause === "outage");
}

export async function wasNeverAsked(agent: AgentDriver, { run, child }: RunChild): Promise<boolean> {
  if (child.prompt.gated || needsOnlyGate(child)) return false;
  return (await agent.readEnding(run.layout.session(child.plan), child.prompt.offset)).type === "unasked";
}

/** Returns the prompt for a child that is resumed without a message. */
function nextPrompt(child: Child): string {
  const outcome = outcomeOf(child);
  if (!child.prompt.gated || outcome?.state !== "failed") return continuePrompt;
  return `Your work did not pass its check. Fix that, and then answer again.\n\n${outcome.error.split(resumeAdvice)[0]}`;
}

function refusal({ plan }: Child, why: string): LanesError {
  return new LanesError("cannot_resume", `Cannot resume "${plan.key}": ${why}`);
}
