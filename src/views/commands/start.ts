import * as vscode from "vscode";
import type { StartRequest } from "../../api/methods.ts";
import type { ChildDefaults } from "../../api/params.ts";
import type { RunDetail } from "../../api/runs.ts";
import { newId } from "../../base/ids.ts";
import { editChoices, type RunRequest, requestRun, withTrust } from "../../client/start-run.ts";
import { notificationText } from "../dialogs.ts";
import type { OpenProject } from "../projects/open-project.ts";
import { noteReady } from "./first-run.ts";

/** Returns the defaults for runs from this window. An unset VS Code setting falls back to pi's `lanes` settings. */
export function windowDefaults(
  project: OpenProject,
  extra: ChildDefaults = {},
): Pick<StartRequest, "env" | "trust" | "options"> {
  const settings = vscode.workspace.getConfiguration("piLanes", vscode.Uri.file(project.folder));
  const backend = settings.get<ChildDefaults["backend"] | "default">("backend");

  return {
    env: project.env,
    trust: "ask",
    options: {
      defaults: {
        backend: backend === "default" ? undefined : backend,
        model: settings.get<string>("model")?.trim() || undefined,
        ...extra,
      },
      concurrency: settings.get<number | null>("concurrency") ?? undefined,
    },
  };
}

/** Starts new work in the project's folder, with this window's defaults. */
export function startWork(
  project: OpenProject,
  work: StartRequest["work"],
  { args = {}, ...defaults }: ChildDefaults & { args?: StartRequest["args"] } = {},
): Promise<RunDetail | undefined> {
  return startRun(project, { ...windowDefaults(project, defaults), cwd: project.folder, args, work });
}

export async function startRun(project: OpenProject, request: RunRequest): Promise<RunDetail | undefined> {
  const id = newId();
  project.adopt(id);

  await vscode.commands.executeCommand("piLanes.runs.focus", { preserveFocus: true });
  const start = () => requestRun(project.client, id, request, askAboutEdits);
  const run = await vscode.window.withProgress({ location: { viewId: "piLanes.runs" } }, () =>
    withTrust(project.client, request.env, start, askTrust),
  );
  if (run) noteReady("hasRun");
  return run;
}

async function askAboutEdits(cause: string): Promise<boolean | undefined> {
  const { include, leave } = editChoices;
  const answer = await vscode.window.showWarningMessage(notificationText(cause), include, leave);
  return answer === undefined ? undefined : answer === include;
}

export async function askTrust(question: string): Promise<boolean | undefined> {
  const text = notificationText(`${question} Your answer is saved for pi as well.`);
  const answer = await vscode.window.showWarningMessage(text, "Trust", "Do Not Trust");
  return answer && answer === "Trust";
}
