import * as vscode from "vscode";
import type { RunDetail } from "../../api/runs.ts";
import { LanesError } from "../../base/errors.ts";
import { count, oneLine } from "../../base/text.ts";
import { enclosingCheckout } from "../../platform/project.ts";
import { askText } from "../dialogs.ts";
import type { Projects } from "../projects/projects.ts";
import { targetOf } from "../target.ts";
import { startWork } from "./start.ts";

// Commands that start a run without a script from the user.

const maxTasks = 32;

/** A mode without an agent runs the packaged workflow `build-and-review`. */
const modes = [
  { label: "$(git-branch) Build each", detail: "Each task gets a worker and a worktree", agent: "worker" },
  { label: "$(checklist) Build and review each", detail: "A reviewer then checks each worker's changes" },
  { label: "$(search) Look into each", detail: "Each task gets a scout in this checkout", agent: "scout" },
];

/** Tasks that the user typed but has not run. They are offered again after Escape or a failed start. */
let unstarted: string[] = [];

export async function runTasks(projects: Projects): Promise<RunDetail | undefined> {
  const project = await projects.choose();
  const texts = project && (await askTasks());
  if (!project || !texts) return undefined;

  const hasGit = enclosingCheckout(project.project.root) !== undefined;
  const mode = await vscode.window.showQuickPick(
    modes.filter(({ agent }) => hasGit || agent === "scout"),
    {
      placeHolder: `What should the agents do with the ${count(texts.length, "task")}?`,
      ignoreFocusOut: true,
    },
  );
  if (!mode) return undefined;

  const { agent } = mode;
  const tasks = texts.map((task) =>
    agent ? { agent, task, label: oneLine(task, 48), worktree: agent === "worker" } : task,
  );
  const name = agent ? "parallel" : "build-and-review";
  const run = await startWork(project, { type: "named", name }, { args: { tasks } });
  if (run) unstarted = [];
  return run;
}

async function askTasks(): Promise<string[] | undefined> {
  const tasks: string[] = [];

  while (tasks.length < maxTasks) {
    const isFirst = tasks.length === 0;
    const prompt = isFirst
      ? "Each task gets its own agent, which knows only that task."
      : "Enter another task, or leave this empty to continue.";
    const text = await askText(`Run Tasks in Parallel Lanes: task ${tasks.length + 1}`, prompt, {
      value: unstarted[tasks.length],
      ifEmpty: isFirst ? "Write a task." : undefined,
    });
    if (text === undefined) return undefined;
    if (text.trim() === "") break;
    unstarted[tasks.length] = text.trim();
    tasks.push(text.trim());
  }
  return tasks;
}

/** Asks a read-only agent about the selected code, and shows its answer on a board beside the code. */
export async function askAboutSelection(projects: Projects): Promise<RunDetail | undefined> {
  const editor = vscode.window.activeTextEditor;
  const selections = editor?.selections.filter(({ isEmpty }) => !isEmpty) ?? [];
  if (!editor || selections.length === 0)
    throw new LanesError("no_selection", "Select some code first, then ask about it.");

  const { document } = editor;
  const excerpts = selections.map((selection) => excerptOf(document, selection));
  const project = await projects.choose(document.uri);
  const question = project && (await askText("Ask About Selection", "Enter your question."));
  if (!project || !question?.trim()) return undefined;

  const work = { type: "agent", agent: "oracle", task: [question, ...excerpts].join("\n\n") } as const;
  const run = await startWork(project, work, { args: { label: oneLine(question, 48) } });
  if (run) await vscode.commands.executeCommand("piLanes.showBoardBeside", targetOf({ project, run }));
  return run;
}

function excerptOf(document: vscode.TextDocument, selection: vscode.Selection): string {
  const code = document.getText(selection).replace(/\r\n/g, "\n");
  const { start, end } = selection;
  const last = end.character === 0 ? end.line : end.line + 1;

  const longestRun = (code.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longestRun + 1);
  const place = `${document.uri.path}, lines ${start.line + 1} to ${last}${document.isDirty ? ", not yet saved" : ""}`;
  return `From ${place}:\n\n${fence}${document.languageId}\n${code.replace(/\n$/, "")}\n${fence}`;
}
