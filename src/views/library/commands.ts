import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import * as vscode from "vscode";
import type { RunDetail } from "../../api/runs.ts";
import { agentDirectory } from "../../platform/environment.ts";
import { runAgent, runTemplate, runWorkflow } from "../commands/run.ts";
import { askText } from "../dialogs.ts";
import type { Row } from "../live-tree.ts";
import type { OpenProject } from "../projects/open-project.ts";
import type { Projects } from "../projects/projects.ts";
import { showDocument } from "../runs/result.ts";
import type { LibraryItem } from "./rows.ts";

export function runItem(projects: Projects, row: Row): Promise<RunDetail | undefined> {
  const run = { workflow: runWorkflow, template: runTemplate, agent: runAgent };
  return run[(row.item as LibraryItem).kind](projects, row);
}

export async function openItem(row: Row | undefined): Promise<void> {
  if (row?.root && row.schedule)
    return showDocument(`${row.label}.js`, { root: row.root, run: "", schedule: row.schedule });
  if (!row?.item) return;

  await vscode.window.showTextDocument(vscode.Uri.file(row.item.path));
  // An update of Pi Lanes would overwrite a packaged file, so the user must copy the file to change it.
  if (row.item.isPackaged)
    await vscode.commands.executeCommand("workbench.action.files.setActiveEditorReadonlyInSession");
}

type Kind = { title: string; folder: string; extension: string; text: string };

/** `folder` is relative to `.pi` and to pi's agent directory. Each starting `text` works without changes. */
const kinds: Record<LibraryItem["kind"], Kind> = {
  workflow: {
    title: "New Workflow",
    folder: "workflows",
    extension: ".js",
    text: `// A scout maps the code for args.task, then a worker does the task in a worktree.
const map = await runs.run("map", { agent: "scout", task: \`Find the code for this task: \${args.task}\` });

const work = await runs.run("work", {
  agent: "worker",
  task: \`\${args.task}\\n\\nA scout's notes:\\n\${map.output}\`,
  worktree: true,
  snapshot: true,
});

return work.output;
`,
  },
  template: {
    title: "New Prompt Template",
    folder: "prompts",
    extension: ".md",
    text: "---\ndescription: Explains a part of the code\nsubagent: scout\n---\n\nExplain $ARGUMENTS to someone who is new to this project.\n",
  },
  agent: {
    title: "New Agent",
    folder: "agents",
    extension: ".md",
    text: "---\ndescription: Say here when to use this agent\ntools: read, grep, find, ls\ninheritProjectContext: true\n---\n\nYou are a specialist. Do the task that you are given, and start your answer with your conclusion.\n",
  },
};

export async function newItem(projects: Projects, kind: LibraryItem["kind"], given: unknown): Promise<void> {
  const { title, extension, text } = kinds[kind];
  const project = await projects.choose(given);
  const folder = project && (await pickFolder(project, kind));
  if (!folder) return;

  const pathOf = (name: string): string => join(folder, name.trim().replace(/\.(js|md)$/, "") + extension);
  const name = await askText(title, "Enter a name.", {
    validateInput(name) {
      if (!/^\s*[A-Za-z0-9][\w.-]{0,63}\s*$/.test(name))
        return "Use letters, digits, dots and dashes, such as ship-it.";
      return existsSync(pathOf(name)) ? "This name is already in use. Choose another." : undefined;
    },
  });
  if (!name) return;

  await mkdir(folder, { recursive: true });
  await writeFile(pathOf(name), text, { flag: "wx" });
  await vscode.window.showTextDocument(vscode.Uri.file(pathOf(name)), { preview: false });
  await vscode.commands.executeCommand("piLanes.library.refresh");
}

async function pickFolder(
  { project, env }: OpenProject,
  kind: LibraryItem["kind"],
): Promise<string | undefined> {
  const { title, folder } = kinds[kind];
  const own = join(project.root, ".pi", folder);
  if (kind === "workflow") return own;

  const shared = join(agentDirectory(env), folder);
  const items = [
    { label: "$(repo) For this project", detail: `In .pi/${folder}. pi must trust the project`, path: own },
    { label: "$(account) For all my projects", detail: "In pi's agent directory", path: shared },
  ];
  const placeHolder = "Where should the file be saved?";
  return (await vscode.window.showQuickPick(items, { title, placeHolder }))?.path;
}
