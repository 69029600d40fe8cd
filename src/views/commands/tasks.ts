import * as vscode from "vscode";
import type { RunDetail } from "../../api/runs.ts";
import { LanesError } from "../../base/errors.ts";
import { count, oneLine } from "../../base/text.ts";
import { enclosingCheckout } from "../../platform/project.ts";
import type { Projects } from "../projects/projects.ts";
import { targetOf } from "../target.ts";
import { startRun, windowDefaults } from "./start.ts";

// Runs that need no script.

const mostTasks = 32;

const ways = [
  {
    label: "$(git-branch) Build each",
    detail: "A worker in a worktree for each task",
    agent: "worker",
    edits: true,
  },
  { label: "$(checklist) Build and review each", detail: "Then a reviewer reads each worktree", edits: true },
  {
    label: "$(search) Look into each",
    detail: "A scout for each task, in this checkout",
    agent: "scout",
    edits: false,
  },
];

/** What the person has typed and not yet run. It is offered again, so that an Esc or a refusal loses nothing. */
let unstarted: string[] = [];

export async function runTasks(projects: Projects): Promise<RunDetail | undefined> {
  const project = await projects.choose();
  const texts = project && (await askTasks());
  if (!project || !texts) return undefined;

  const hasGit = enclosingCheckout(project.project.root) !== undefined;
  const way = await vscode.window.showQuickPick(
    ways.filter(({ edits }) => hasGit || !edits),
    { placeHolder: `What is to be done with the ${count(texts.length, "task")}?`, ignoreFocusOut: true },
  );
  if (!way) return undefined;

  const { agent, edits } = way;
  const tasks = texts.map((task) =>
    agent ? { agent, task, label: oneLine(task, 48), worktree: edits } : task,
  );
  const work = { type: "named", name: agent ? "parallel" : "build-and-review" } as const;
  const run = await startRun(project, {
    ...windowDefaults(project),
    cwd: project.folder,
    args: { tasks },
    work,
  });
  if (run) unstarted = [];
  return run;
}

async function askTasks(): Promise<string[] | undefined> {
  const tasks: string[] = [];

  while (tasks.length < mostTasks) {
    const text = await vscode.window.showInputBox({
      title: `Run Tasks in Parallel Lanes: task ${tasks.length + 1}`,
      prompt:
        tasks.length > 0
          ? "Another task, or nothing if that is all."
          : "Each task gets an agent that knows only that task.",
      value: unstarted[tasks.length],
      ignoreFocusOut: true,
      validateInput: (text) => (text.trim() || tasks.length > 0 ? undefined : "Write a task."),
    });
    if (text === undefined) return undefined;
    if (text.trim() === "") break;
    unstarted[tasks.length] = text.trim();
    tasks.push(text.trim());
  }
  return tasks;
}

/** The agent can only read, and its answer shows on a board beside the code. */
export async function askAboutSelection(projects: Projects): Promise<RunDetail | undefined> {
  const editor = vscode.window.activeTextEditor;
  const selections = editor?.selections.filter(({ isEmpty }) => !isEmpty) ?? [];
  if (!editor || selections.length === 0)
    throw new LanesError("no_selection", "Select some code first, then ask about it.");

  const { document } = editor;
  const excerpts = selections.map((selection) => excerptOf(document, selection));
  const project = await projects.choose(document.uri);
  const question =
    project &&
    (await vscode.window.showInputBox({
      title: "Ask About Selection",
      prompt: "Your question.",
      ignoreFocusOut: true,
    }));
  if (!project || !question?.trim()) return undefined;

  const work = { type: "agent", agent: "oracle", task: [question, ...excerpts].join("\n\n") } as const;
  const run = await startRun(project, {
    ...windowDefaults(project),
    cwd: project.folder,
    args: { label: oneLine(question, 48) },
    work,
  });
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
