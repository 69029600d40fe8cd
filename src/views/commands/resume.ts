import * as vscode from "vscode";
import type { SpendingLimits } from "../../api/params.ts";
import { hasEnded, type RunHeader } from "../../api/runs.ts";
import { hasCode, messageOf } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { plainText } from "../../base/text.ts";
import { childTitle } from "../../format/runs.ts";
import { isAtLimit, isResumable } from "../offers.ts";
import type { OpenProject } from "../projects/open-project.ts";
import type { Projects } from "../projects/projects.ts";
import { chooseSubject } from "../target.ts";

/** One click continues what was interrupted. Only a child that has finished needs to be told what for. */
export async function resume(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseSubject(projects, given, {
    prompt: "Resume which run or child?",
    otherwise: "Nothing is paused or has ended.",
    run: isResumable,
    child: ({ state, isPausing }) => state === "paused" || hasEnded(state) || isPausing === true,
  });
  if (!subject) return;

  const { project, run, child } = subject;
  const isFinished = child?.state === "complete";
  const { message: written } = (given ?? {}) as { message?: string };
  const message =
    isFinished && !written
      ? await vscode.window.showInputBox({
          title: `Resume ${childTitle(child)}`,
          prompt: "What else should it do?",
          ignoreFocusOut: true,
        })
      : written;
  if (isFinished && !message?.trim()) return;

  await requestResume(project, { run: run.id, key: child?.key, message });
}

export async function raiseLimit(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseSubject(projects, given, {
    prompt: "Raise the spending limit of which run?",
    otherwise: "No run is at its spending limit.",
    run: isAtLimit,
  });
  if (subject) await requestResume(subject.project, { run: subject.run.id });
}

/** Asks the user whatever the resume needs: a higher limit, or their consent. Returns whether anything was resumed. */
export async function requestResume(
  project: OpenProject,
  target: { run: string; key?: string; message?: string },
): Promise<boolean> {
  const { client, env } = project;
  // The view may be stale, and the limit raised already.
  const { reachedLimit, usage } = await client.call("run.get", { run: target.run });
  const limits = reachedLimit ? await askLimit(reachedLimit, usage) : {};
  if (!limits) return false;

  // A nested run may be held by the limit of a run above it.
  const isAbove = reachedLimit !== undefined && reachedLimit.run !== target.run;
  if (isAbove) await client.call("run.resume", { ...limits, id: newId(), run: reachedLimit.run, env });
  const request = { ...target, ...(!isAbove && limits), id: newId(), env };

  try {
    await client.call("run.resume", request);
    return true;
  } catch (error) {
    if (!hasCode(error, "confirmation_needed")) throw error;

    const [whole, childOnly] = ["Resume", "Leave the Script as It Is"];
    const choice = await vscode.window.showWarningMessage(
      "Resume anyway?",
      { modal: true, detail: plainText(messageOf(error)) },
      whole,
      childOnly,
    );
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

  const text = await vscode.window.showInputBox({
    title: "Raise the Spending Limit",
    prompt: `The run has spent ${spentText}. Enter its new limit in ${isCost ? "dollars" : "tokens"}, or 0 for none.`,
    value: String(Math.max(2 * amount, Math.ceil(spent))),
    ignoreFocusOut: true,
    validateInput: (typed) =>
      numberIn(typed) === 0 || numberIn(typed) > spent
        ? undefined
        : `Enter a number above ${spentText}, or 0.`,
  });
  return text === undefined ? undefined : { [name]: isCost ? numberIn(text) : Math.ceil(numberIn(text)) };
}
