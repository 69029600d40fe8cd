import type { SpendingLimits } from "../../api/params.ts";
import { hasEnded, type RunHeader } from "../../api/runs.ts";
import { hasCode } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { childTitle } from "../../format/runs.ts";
import { askAfterError, askText } from "../dialogs.ts";
import { isAtLimit, isResumable } from "../offers.ts";
import type { OpenProject } from "../projects/open-project.ts";
import type { Projects } from "../projects/projects.ts";
import { chooseSubject } from "../target.ts";

/** Resumes a run or a child. It asks for a message only if the child has already completed its task. */
export async function resume(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseSubject(projects, given, {
    prompt: "Resume which run or child?",
    ifNone: "Nothing is paused or has ended.",
    run: isResumable,
    child: ({ state, isPausing }) => state === "paused" || hasEnded(state) || isPausing === true,
  });
  if (!subject) return;

  const { project, run, child } = subject;
  let { message } = (given ?? {}) as { message?: string };
  if (child?.state === "complete") {
    message ||= await askText(`Resume ${childTitle(child)}`, "What else should the child do?");
    if (!message?.trim()) return;
  }

  await requestResume(project, { run: run.id, key: child?.key, message });
}

export async function raiseLimit(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseSubject(projects, given, {
    prompt: "Raise the spending limit of which run?",
    ifNone: "No run is at its spending limit.",
    run: isAtLimit,
  });
  if (subject) await requestResume(subject.project, { run: subject.run.id });
}

/** Resumes, after asking for a higher limit or a confirmation if needed. Returns `false` if the user cancels. */
export async function requestResume(
  project: OpenProject,
  target: { run: string; key?: string; message?: string },
): Promise<boolean> {
  const { client, env } = project;
  // The view may be stale: someone may have raised the limit already.
  const { reachedLimit, usage } = await client.call("run.get", { run: target.run });
  const limits = reachedLimit ? await askLimit(reachedLimit, usage) : {};
  if (!limits) return false;

  // A nested run can be paused by the limit of a parent run.
  const isAbove = reachedLimit !== undefined && reachedLimit.run !== target.run;
  if (isAbove) await client.call("run.resume", { ...limits, id: newId(), run: reachedLimit.run, env });
  const request = { ...target, ...(!isAbove && limits), id: newId(), env };

  try {
    await client.call("run.resume", request);
    return true;
  } catch (error) {
    if (!hasCode(error, "confirmation_needed")) throw error;

    const [whole, childOnly] = ["Resume", "Leave the Script as It Is"];
    const choice = await askAfterError("Resume anyway?", error, [whole, childOnly]);
    if (choice) await client.call("run.resume", { ...request, isConfirmed: true, replay: choice === whole });
    return choice !== undefined;
  }
}

async function askLimit(
  { name, amount }: NonNullable<RunHeader["reachedLimit"]>,
  usage: RunHeader["usage"],
): Promise<SpendingLimits | undefined> {
  const isCost = name === "maxCostUsd";
  const spent = isCost ? usage.costUsd : usage.tokens;
  const spentText = isCost ? `$${spent.toFixed(2)}` : `${spent} tokens`;
  const numberIn = (text: string): number =>
    /^\s*\$?\d*\.?\d+\s*$/.test(text) ? Number(text.replace("$", "")) : Number.NaN;

  const prompt = `The run has spent ${spentText}. Enter its new limit in ${isCost ? "dollars" : "tokens"}, or 0 for no limit.`;
  const text = await askText("Raise the Spending Limit", prompt, {
    value: String(Math.max(2 * amount, Math.ceil(spent))),
    validateInput: (typed) =>
      numberIn(typed) === 0 || numberIn(typed) > spent
        ? undefined
        : `Enter a number above ${spentText}, or 0.`,
  });
  return text === undefined ? undefined : { [name]: isCost ? numberIn(text) : Math.ceil(numberIn(text)) };
}
