import { existsSync } from "node:fs";
import * as vscode from "vscode";
import { hasEnded, type RunDetail } from "../../protocol/runs.ts";
import { childTitle } from "../../protocol/wording.ts";
import type { Projects } from "../projects/projects.ts";
import { chooseSubject } from "../target.ts";
import { readSavedWorkflow } from "./run.ts";
import { startRun, windowDefaults } from "./start.ts";

export async function stop(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseSubject(projects, given, {
    prompt: "Stop which run or child?",
    otherwise: "Nothing is running.",
    run: ({ state }) => !hasEnded(state),
    child: ({ state, pid }) => !hasEnded(state) || pid !== undefined,
  });
  await subject?.project.client.call("run.stop", { run: subject.run.id, key: subject.child?.key });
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
  const message = isFinished
    ? await vscode.window.showInputBox({
        title: `Resume ${childTitle(child)}`,
        prompt: "What else should it do?",
        ignoreFocusOut: true,
      })
    : undefined;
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
