import * as vscode from "vscode";
import type { RunDetail } from "../../api/runs.ts";
import { LanesError } from "../../base/errors.ts";
import { splitWords } from "../../client/start-run.ts";
import { askText } from "../dialogs.ts";
import { libraryItemOf } from "../library/rows.ts";
import type { Projects } from "../projects/projects.ts";
import { pickText } from "../text.ts";
import { startWork } from "./start.ts";

export async function runTemplate(projects: Projects, given?: unknown): Promise<RunDetail | undefined> {
  const project = await projects.choose(given);
  if (!project) return undefined;

  // Listing runs no code, so it needs no trust. Starting a project's template asks for trust if necessary.
  const { templates } = await project.listLibrary({ trusted: true });
  if (templates.length === 0)
    throw new LanesError(
      "not_found",
      "There is no prompt template yet. Save a Markdown file in .pi/prompts, and write the task in it.",
    );

  const items = templates.map((template) => ({
    label: pickText(template.name),
    description: pickText(template.argumentHint ?? ""),
    detail: template.problem ? `$(warning) ${pickText(template.problem)}` : pickText(template.description),
    template,
  }));
  const template =
    templates.find(({ name }) => name === libraryItemOf(given)?.name) ??
    (await vscode.window.showQuickPick(items, { placeHolder: "Run which prompt template?" }))?.template;
  if (!template) return undefined;
  if (template.problem) throw new LanesError("bad_input", template.problem);

  const prompt = "Separate the arguments with spaces. Put quotes around an argument that contains spaces.";
  const text = await askText(`Arguments for ${template.name}`, prompt, {
    placeHolder: template.argumentHint,
  });
  if (text === undefined) return undefined;

  // The editor has no conversation to fork.
  const call = { words: splitWords(text), context: "fresh" } as const;
  return startWork(project, { type: "template", name: template.name, call });
}
