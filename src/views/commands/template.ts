import * as vscode from "vscode";
import type { RunDetail } from "../../api/runs.ts";
import { LanesError } from "../../base/errors.ts";
import { wordsOf } from "../../client/start-run.ts";
import { holdingOf } from "../library/rows.ts";
import type { Projects } from "../projects/projects.ts";
import { notificationText, pickText } from "../text.ts";
import { startRun, windowDefaults } from "./start.ts";

export async function runTemplate(projects: Projects, given?: unknown): Promise<RunDetail | undefined> {
  const project = await projects.choose(given);
  if (!project) return undefined;

  // Listing runs nothing. Starting one of the project's asks for trust, if that is undecided.
  const { templates } = await project.client.call("library.list", {
    env: project.env,
    cwd: project.folder,
    trusted: true,
  });
  if (templates.length === 0)
    throw new LanesError(
      "not_found",
      "There is no prompt template yet. Save a Markdown file in .pi/prompts, with the task as its text.",
    );

  const items = templates.map((template) => ({
    label: pickText(template.name),
    description: pickText(template.argumentHint ?? ""),
    detail: template.problem ? `$(warning) ${pickText(template.problem)}` : pickText(template.description),
    template,
  }));
  const template =
    templates.find(({ name }) => name === holdingOf(given)?.name) ??
    (await vscode.window.showQuickPick(items, { placeHolder: "Run which prompt template?" }))?.template;
  if (!template) return undefined;
  if (template.problem) throw new LanesError("bad_input", template.problem);

  const text = await vscode.window.showInputBox({
    title: `Arguments for ${template.name}`,
    prompt: notificationText("Separate them with spaces, and put quotes around one that has spaces in it."),
    placeHolder: template.argumentHint,
    ignoreFocusOut: true,
  });
  if (text === undefined) return undefined;

  // The editor has no conversation to fork.
  const call = { words: wordsOf(text), context: "fresh" } as const;
  const work = { type: "template", name: template.name, call } as const;
  return startRun(project, { ...windowDefaults(project), cwd: project.folder, args: {}, work });
}
