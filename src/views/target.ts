import * as vscode from "vscode";
import type { ChildView, RunView } from "../protocol/runs.ts";
import { childTitle, describeChild, describeRun } from "../protocol/wording.ts";
import type { OpenProject } from "./projects/open-project.ts";
import type { Projects } from "./projects/projects.ts";
import { pickText } from "./text.ts";

/** What a command acts on. Rows of our trees are targets, and so is any object of this shape. */
export interface Target {
  root: string;
  run: string;
  key?: string;
}

export interface Subject {
  project: OpenProject;
  run: RunView;
  child?: ChildView;
}

export interface ChildSubject extends Subject {
  child: ChildView;
}

export interface Choice {
  prompt: string;
  /** Said when nothing fits. */
  otherwise: string;
  run?: (run: RunView) => boolean;
  child?: (child: ChildView) => boolean;
  describeChild?: (child: ChildView) => string;
}

export function targetOf({ project, run, child }: Subject): Target {
  return { root: project.project.root, run: run.id, key: child?.key };
}

export function addressOf({ run, child }: ChildSubject): { run: string; key: string } {
  return { run: run.id, key: child.key };
}

/** Names a target in the query of a URI, which survives a reload. */
export function uriOf(scheme: string, path: string, target: Target & Record<string, unknown>): vscode.Uri {
  return vscode.Uri.from({ scheme, path: `/${path}`, query: JSON.stringify(target) });
}

/** What the command was given, or else what the person picks from all that fits. */
export async function chooseSubject(
  projects: Projects,
  given: unknown,
  choice: Choice,
): Promise<Subject | undefined> {
  await projects.use();
  const target =
    typeof given === "object" && given !== null && "run" in given ? (given as Target) : undefined;

  if (target) {
    const project = projects.at(target.root);
    const run = project.run(target.run) ?? (await project.client.call("run.get", { run: target.run }));
    const child = run.children.find(({ key }) => key === target.key);
    if (child || choice.run) return { project, run, child };

    // A command for children, given a whole run.
    const fitting = subjectsIn(project, run, choice);
    return fitting.length === 1 ? fitting[0] : pick(fitting, choice);
  }

  const subjects = projects.all.flatMap((project) =>
    project.runs.flatMap((run) => subjectsIn(project, run, choice)),
  );
  return pick(subjects, choice);
}

export async function chooseChild(
  projects: Projects,
  given: unknown,
  choice: Omit<Choice, "run">,
): Promise<ChildSubject | undefined> {
  return (await chooseSubject(projects, given, choice)) as ChildSubject | undefined;
}

function subjectsIn(project: OpenProject, run: RunView, choice: Choice): Subject[] {
  const children = run.children
    .filter((child) => choice.child?.(child))
    .map((child) => ({ project, run, child }));
  return [...(choice.run?.(run) ? [{ project, run }] : []), ...children];
}

async function pick(subjects: Subject[], choice: Choice): Promise<Subject | undefined> {
  if (subjects.length === 0) {
    void vscode.window.showInformationMessage(choice.otherwise);
    return undefined;
  }

  const now = Date.now();
  const items = subjects.map((subject) => {
    const { run, child } = subject;
    const facts = child
      ? (choice.describeChild?.(child) ?? describeChild(child, now))
      : describeRun(run, now);
    const label = child ? `${run.name} › ${childTitle(child)}` : run.name;
    return { label: pickText(label), description: pickText(facts), subject };
  });
  return (await vscode.window.showQuickPick(items, { placeHolder: choice.prompt, matchOnDescription: true }))
    ?.subject;
}
