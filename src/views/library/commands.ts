import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import * as vscode from "vscode";
import type { RunDetail } from "../../api/runs.ts";
import { agentDirectory } from "../../platform/environment.ts";
import { runAgent, runWorkflow } from "../commands/run.ts";
import { runTemplate } from "../commands/template.ts";
import type { Row } from "../live-tree.ts";
import type { OpenProject } from "../projects/open-project.ts";
import type { Projects } from "../projects/projects.ts";
import { showSchedule } from "../runs/result.ts";
import type { Holding } from "./rows.ts";

export function runHolding(projects: Projects, row: Row): Promise<RunDetail | undefined> {
  const run = { workflow: runWorkflow, template: runTemplate, agent: runAgent };
  return run[(row.holding as Holding).kind](projects, row);
}

export async function openHolding(row: Row | undefined): Promise<void> {
  if (row?.root && row.schedule) return showSchedule(row.root, row.schedule, row.label);
  if (!row?.holding) return;

  await vscode.window.showTextDocument(vscode.Uri.file(row.holding.path));
  // An update would replace it. To change it, the person copies it.
  if (row.holding.isPackaged)
    await vscode.commands.executeCommand("workbench.action.files.setActiveEditorReadonlyInSession");
}

interface Kind {
  title: string;
  /** In `.pi` and in pi's agent directory. */
  folder: string;
  extension: string;
  /** Each works as it is. */
  text: string;
}

const kinds: Record<Holding["kind"], Kind> = {
  workflow: {
    title: "New Workflow",
    folder: "workflows",
    extension: ".js",
    text: `// A scout maps the code for args.task, and a worker does it in a worktree.
const map = await runs.run("map", { agent: "scout", task: \`Find the code behind this: \${args.task}\` });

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
    text: "---\ndescription: Say here when to use this agent\ntools: read, grep, find, ls\ninheritProjectContext: true\n---\n\nYou are a specialist. Do the task that you are given, and lead with your conclusion.\n",
  },
};

export async function newHolding(projects: Projects, kind: Holding["kind"], given: unknown): Promise<void> {
  const { title, extension, text } = kinds[kind];
  const project = await projects.choose(given);
  const folder = project && (await pickFolder(project, kind));
  if (!folder) return;

  const pathOf = (name: string): string => join(folder, name.trim().replace(/\.(js|md)$/, "") + extension);
  const name = await vscode.window.showInputBox({
    title,
    prompt: "Its name.",
    ignoreFocusOut: true,
    validateInput(name) {
      if (!/^\s*[A-Za-z0-9][\w.-]{0,63}\s*$/.test(name))
        return "Use letters, digits, dots and dashes, such as ship-it.";
      return existsSync(pathOf(name)) ? "There is one of that name already." : undefined;
    },
  });
  if (!name) return;

  await mkdir(dirname(pathOf(name)), { recursive: true });
  await writeFile(pathOf(name), text, { flag: "wx" });
  await vscode.window.showTextDocument(vscode.Uri.file(pathOf(name)), { preview: false });
  await vscode.commands.executeCommand("piLanes.library.refresh");
}

async function pickFolder({ project, env }: OpenProject, kind: Holding["kind"]): Promise<string | undefined> {
  const { title, folder } = kinds[kind];
  const own = join(project.root, ".pi", folder);
  if (kind === "workflow") return own;

  const items = [
    {
      label: "$(repo) For this project",
      detail: `In .pi/${folder}, where it counts once pi trusts the project`,
      path: own,
    },
    {
      label: "$(account) For all my projects",
      detail: "In pi's agent directory",
      path: join(agentDirectory(env), folder),
    },
  ];
  return (await vscode.window.showQuickPick(items, { title, placeHolder: "Where should it be kept?" }))?.path;
}
