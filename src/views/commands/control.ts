import { existsSync } from "node:fs";
import * as vscode from "vscode";
import { hasEnded, type RunDetail } from "../../api/runs.ts";
import { newId } from "../../base/ids.ts";
import { childTitle, describeReceipt } from "../../format/runs.ts";
import { askText, notify } from "../dialogs.ts";
import { isPausable } from "../offers.ts";
import type { Projects } from "../projects/projects.ts";
import { addressOf, chooseChild, chooseSubject, targetOf } from "../target.ts";
import { readSavedWorkflow } from "./run.ts";
import { startRun, windowDefaults } from "./start.ts";

const receiptMs = 8000;

export async function stop(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseSubject(projects, given, {
    prompt: "Stop which run or child?",
    ifNone: "Nothing is running.",
    run: ({ state }) => !hasEnded(state),
    child: ({ state, pid }) => !hasEnded(state) || pid !== undefined,
  });
  await subject?.project.client.call("run.stop", { run: subject.run.id, key: subject.child?.key });
}

export async function steer(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseChild(projects, given, {
    prompt: "Steer which child?",
    ifNone: "No child is running.",
    child: ({ state, gate }) => !hasEnded(state) && !gate,
  });
  if (!subject) return;

  const title = `Steer ${childTitle(subject.child)}`;
  const message = await askText(title, "The child reads your message after its current step.");
  if (!message?.trim()) return;

  const sending = subject.project.client.call("child.steer", { ...addressOf(subject), id: newId(), message });
  const receipt = await vscode.window.withProgress({ location: { viewId: "piLanes.runs" } }, () => sending);
  if (!receipt.error)
    return void vscode.window.setStatusBarMessage(`Steer ${describeReceipt(receipt)}`, receiptMs);

  // The button keeps the user's message, which would otherwise be lost with the failed steer.
  void notify("warning", `Steer ${describeReceipt(receipt)}`, {
    "Resume with This Message": receipt.state === "missed" && ["resume", { ...targetOf(subject), message }],
  });
}

export async function pause(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseSubject(projects, given, {
    prompt: "Pause which run or child? Nothing is lost, and the script does not notice.",
    ifNone: "Nothing is running.",
    run: isPausable,
    child: isPausable,
  });
  await subject?.project.client.call("run.pause", { run: subject.run.id, key: subject.child?.key });
}

/** Retries with the current content of the script's file, so the user can fix a step and click Retry. */
export async function retry(
  projects: Projects,
  given: unknown,
  fresh = false,
): Promise<RunDetail | undefined> {
  const subject = await chooseSubject(projects, given, {
    prompt: fresh
      ? "Retry which run? Children that did not succeed start over."
      : "Retry which run? Children that succeeded do not run again.",
    ifNone: "No run has ended yet.",
    run: ({ state }) => hasEnded(state),
  });
  if (!subject) return undefined;

  const { project, run } = subject;
  const source =
    run.scriptPath && existsSync(run.scriptPath) ? await readSavedWorkflow(run.scriptPath) : undefined;
  const { snapshot } = (given ?? {}) as { snapshot?: boolean };
  return startRun(project, { ...windowDefaults(project, { snapshot }), run: run.id, source, fresh });
}
