import { existsSync } from "node:fs";
import * as vscode from "vscode";
import { hasEnded, type RunDetail } from "../../protocol/runs.ts";
import { newId } from "../../protocol/starting.ts";
import { childTitle, describeReceipt } from "../../protocol/wording.ts";
import { notify } from "../notifications.ts";
import type { Projects } from "../projects/projects.ts";
import { addressOf, chooseChild, chooseSubject, targetOf } from "../target.ts";
import { readSavedWorkflow } from "./run.ts";
import { startRun, windowDefaults } from "./start.ts";

const receiptMs = 8000;

export async function stop(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseSubject(projects, given, {
    prompt: "Stop which run or child?",
    otherwise: "Nothing is running.",
    run: ({ state }) => !hasEnded(state),
    child: ({ state, pid }) => !hasEnded(state) || pid !== undefined,
  });
  await subject?.project.client.call("run.stop", { run: subject.run.id, key: subject.child?.key });
}

export async function steer(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseChild(projects, given, {
    prompt: "Steer which child?",
    otherwise: "No child is at work.",
    child: ({ state, gate }) => !hasEnded(state) && !gate,
  });
  if (!subject) return;

  const title = `Steer ${childTitle(subject.child)}`;
  const message = await vscode.window.showInputBox({
    title,
    prompt: "It reads this after the step that it is in.",
    ignoreFocusOut: true,
  });
  if (!message?.trim()) return;

  const sending = subject.project.client.call("child.steer", { ...addressOf(subject), id: newId(), message });
  const receipt = await vscode.window.withProgress({ location: { viewId: "piLanes.runs" } }, () => sending);
  if (!receipt.error)
    return void vscode.window.setStatusBarMessage(`Steer ${describeReceipt(receipt)}`, receiptMs);

  // The person's words are not lost with the steer.
  void notify("warning", `Steer ${describeReceipt(receipt)}`, {
    "Resume with This Message": receipt.state === "missed" && ["resume", { ...targetOf(subject), message }],
  });
}

/** One click continues what was interrupted. Only a child that has finished needs to be told what for. */
export async function resume(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseSubject(projects, given, {
    prompt: "Resume which run or child?",
    otherwise: "Nothing is paused or has ended.",
    run: ({ state }) => state === "paused",
    child: ({ state }) => state === "paused" || hasEnded(state),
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

  await project.client.call("run.resume", { run: run.id, key: child?.key, message, env: project.env });
}

/** Takes the script as its file now stands, so that mending a step and clicking Retry is all it takes. */
export async function retry(projects: Projects, given: unknown): Promise<RunDetail | undefined> {
  const subject = await chooseSubject(projects, given, {
    prompt: "Retry which run? What is unchanged and succeeded is reused.",
    otherwise: "No run has ended yet.",
    run: ({ state }) => hasEnded(state),
  });
  if (!subject) return undefined;

  const { project, run } = subject;
  const source =
    run.scriptPath && existsSync(run.scriptPath) ? await readSavedWorkflow(run.scriptPath) : undefined;
  const { snapshot } = (given ?? {}) as { snapshot?: boolean };
  return startRun(project, { ...windowDefaults(project, { snapshot }), run: run.id, source });
}
