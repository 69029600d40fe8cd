import * as vscode from "vscode";
import type { StartRequest } from "../../api/methods.ts";
import type { WorkflowSource } from "../../api/params.ts";
import type { RunDetail } from "../../api/runs.ts";
import { LanesError } from "../../base/errors.ts";
import type { Json } from "../../base/json.ts";
import { splitWords } from "../../client/start-run.ts";
import { enclosingCheckout } from "../../platform/project.ts";
import { askText, notificationText, pickText } from "../dialogs.ts";
import { libraryItemOf } from "../library/rows.ts";
import type { OpenProject } from "../projects/open-project.ts";
import type { Projects } from "../projects/projects.ts";
import { startRun, startWork, windowDefaults } from "./start.ts";

export async function runWorkflow(projects: Projects, given: unknown): Promise<RunDetail | undefined> {
  const chosen = await chooseWorkflow(projects, given);
  return chosen && startRun(chosen.project, chosen.request);
}

/** Builds a start request. It asks for the project, the script and the args that the command did not receive. */
export async function chooseWorkflow(
  projects: Projects,
  given: unknown,
): Promise<{ project: OpenProject; request: Omit<StartRequest, "id"> } | undefined> {
  const named = given instanceof vscode.Uri ? given.fsPath : libraryItemOf(given)?.path;
  const project = await projects.choose(given);
  const path = project && (named ?? (await pickWorkflow(project)));
  if (!project || !path) return undefined;

  const source = await readSavedWorkflow(path);
  const args = await askArgs(source);
  const work = { type: "script", source } as const;
  return args && { project, request: { ...windowDefaults(project), cwd: project.folder, args, work } };
}

/** Saves the script's editor before it reads the file, so the run uses the text that the user sees. */
export async function readSavedWorkflow(path: string): Promise<WorkflowSource> {
  await vscode.workspace.textDocuments.find(({ uri, isDirty }) => isDirty && uri.fsPath === path)?.save();
  return (await import("../../config/workflows/script.ts")).readWorkflow(path);
}

async function pickWorkflow(project: OpenProject): Promise<string | undefined> {
  const { workflows } = await project.listLibrary();
  const items = workflows.map(({ name, path, description, isPackaged }) => ({
    label: pickText(name),
    description: isPackaged ? "packaged" : pickText(vscode.workspace.asRelativePath(path)),
    detail: pickText(description),
    path,
  }));
  const browse = { label: "$(folder-opened) Choose a script…", alwaysShow: true, path: undefined };

  const picked = await vscode.window.showQuickPick([...items, browse], {
    placeHolder: "Run which workflow?",
  });
  if (picked !== browse) return picked?.path;

  const defaultUri = vscode.Uri.file(project.folder);
  const filters = { "Workflow scripts": ["js", "mjs"] };
  return (await vscode.window.showOpenDialog({ defaultUri, filters }))?.[0]?.fsPath;
}

/** Asks for each argument that the script reads by name. */
async function askArgs(source: WorkflowSource): Promise<Record<string, Json> | undefined> {
  const names = (await import("../../config/workflows/script.ts")).checkScript(source).argNames;
  const args: Record<string, Json> = {};

  for (const [index, name] of names.entries()) {
    const prompt = notificationText(`Enter args.${name} as text or JSON. Leave it empty to pass nothing.`);
    const text = await askText(`${source.name} (${index + 1}/${names.length})`, prompt);
    if (text === undefined) return undefined;
    if (text !== "") args[name] = jsonOrText(text);
  }
  return args;
}

function jsonOrText(text: string): Json {
  try {
    return JSON.parse(text) as Json;
  } catch {
    // Input that is not JSON is passed as text.
    return text;
  }
}

export async function runAgent(projects: Projects, given?: unknown): Promise<RunDetail | undefined> {
  const project = await projects.choose(given);
  if (!project) return undefined;

  const { agents } = await project.listLibrary();
  const items = agents.map((agent) => ({
    label: pickText(agent.name),
    description: agent.source,
    detail: agent.problem ? `$(warning) ${pickText(agent.problem)}` : pickText(agent.description),
    agent,
  }));
  const agent =
    agents.find(({ name }) => name === libraryItemOf(given)?.name) ??
    (await vscode.window.showQuickPick(items, { placeHolder: "Run which agent?" }))?.agent;
  if (!agent) return undefined;

  const prompt = "Describe the task in full. The agent knows only what you write here.";
  const task = await askText(`Task for ${pickText(agent.name)}`, prompt, { ifEmpty: "Write a task." });
  if (!task) return undefined;

  const edits = agent.tools?.some((tool) => tool === "edit" || tool === "write") ?? true;
  const worktree = edits && enclosingCheckout(project.project.root) ? await askIsolation() : false;
  if (worktree === undefined) return undefined;

  return startWork(project, { type: "agent", agent: agent.name, task }, { worktree });
}

async function askIsolation(): Promise<boolean | undefined> {
  const items = [
    { label: "$(git-branch) In a worktree", detail: "You review the changes as a handoff", worktree: true },
    { label: "$(folder) In this checkout", detail: "The agent edits your files directly", worktree: false },
  ];
  return (await vscode.window.showQuickPick(items, { placeHolder: "Where should the agent work?" }))
    ?.worktree;
}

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
