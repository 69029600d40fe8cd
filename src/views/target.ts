import * as vscode from "vscode";
import type { ChildView, RunView } from "../api/runs.ts";
import { joinFacts } from "../base/text.ts";
import {
  childTitle,
  describeChild,
  describeHandoff,
  describeOrigin,
  describeRun,
  handoffTitle,
  runTitle,
} from "../format/runs.ts";
import type { OpenProject } from "./projects/open-project.ts";
import type { Projects } from "./projects/projects.ts";
import { pickText } from "./text.ts";

/** What a command acts on. Rows of our trees are targets, and so is any object of this shape. */
export interface Target {
  root: string;
  run: string;
  key?: string;
  /** One file of the child's handoff. */
  file?: string;
  /** The id of one of its questions. */
  question?: string;
}

export interface Subject {
  project: OpenProject;
  run: RunView;
  child?: ChildView;
}

export interface ChildSubject extends Subject {
  child: ChildView;
  /** Only these files of its handoff are meant. */
  files?: string[];
}

export interface Choice {
  prompt: string;
  /** Said when nothing fits. */
  otherwise: string;
  run?: (run: RunView) => boolean;
  child?: (child: ChildView, run: RunView) => boolean;
  /** In place of its state. It then goes by the name of its handoff, unless `titleOf` says otherwise. */
  describeChild?: (child: ChildView) => string;
  titleOf?: (child: ChildView) => string;
}

export function targetOf({ project, run, child }: Subject): Target {
  return { root: project.project.root, run: run.id, key: child?.key };
}

export function addressOf({ run, child }: ChildSubject): { run: string; key: string } {
  return { run: run.id, key: child.key };
}

/** Names the handoff at the revision that the window shows. */
export function revisionOf(subject: ChildSubject): { run: string; key: string; revision?: number } {
  const { handoff } = subject.child;
  return { ...addressOf(subject), revision: handoff?.state === "ready" ? handoff.revision : undefined };
}

/** Names a target in the query of a URI, which survives a reload. */
export function uriOf(scheme: string, path: string, target: Target & Record<string, unknown>): vscode.Uri {
  return vscode.Uri.from({ scheme, path: `/${path}`, query: JSON.stringify(target) });
}

function targetsIn(given: unknown): Target[] {
  return [given]
    .flat()
    .filter((each): each is Target => typeof each === "object" && each !== null && "run" in each);
}

async function subjectAt(projects: Projects, target: Target): Promise<Subject> {
  const project = projects.at(target.root);
  const run = project.run(target.run) ?? (await project.client.call("run.get", { run: target.run }));
  return { project, run, child: run.children.find(({ key }) => key === target.key) };
}

function allFitting(projects: Projects, choice: Choice): Subject[] {
  return projects.all.flatMap((project) => project.runs.flatMap((run) => subjectsIn(project, run, choice)));
}

/** What the command was given, or else what the person picks from all that fits. */
export async function chooseSubject(
  projects: Projects,
  given: unknown,
  choice: Choice,
): Promise<Subject | undefined> {
  await projects.use();
  const [target] = targetsIn(given);
  if (!target) return (await pick(allFitting(projects, choice), choice))[0];

  const subject = await subjectAt(projects, target);
  if (subject.child || choice.run) return subject;

  // A command for children, given a whole run.
  const fitting = subjectsIn(subject.project, subject.run, choice);
  return fitting.length === 1 ? fitting[0] : (await pick(fitting, choice))[0];
}

/** For a command that takes several: the selected rows, or else what the person ticks. */
export async function chooseChildren(
  projects: Projects,
  given: unknown,
  choice: Omit<Choice, "run">,
): Promise<ChildSubject[]> {
  await projects.use();
  const byChild = Map.groupBy(targetsIn(given), ({ run, key }) => `${run}/${key}`);
  if (byChild.size === 0) return (await pick(allFitting(projects, choice), choice, true)) as ChildSubject[];

  const subjects = [...byChild.values()].map(async (targets) => {
    const files = targets.flatMap(({ file }) => file ?? []);
    return {
      ...(await subjectAt(projects, targets[0] as Target)),
      files: files.length === targets.length ? files : undefined,
    };
  });
  return (await Promise.all(subjects)).filter((subject) => subject.child) as ChildSubject[];
}

export function describeChildsHandoff({ handoff }: ChildView): string {
  return handoff ? describeHandoff(handoff) : "";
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
    .filter((child) => choice.child?.(child, run))
    .map((child) => ({ project, run, child }));
  return [...(choice.run?.(run) ? [{ project, run }] : []), ...children];
}

async function pick(subjects: Subject[], choice: Choice, isMany = false): Promise<Subject[]> {
  if (subjects.length === 0) {
    void vscode.window.showInformationMessage(choice.otherwise);
    return [];
  }

  const { titleOf = choice.describeChild ? handoffTitle : childTitle } = choice;
  const now = Date.now();
  const items = subjects.map((subject) => {
    const { run, child } = subject;
    const facts = child
      ? (choice.describeChild?.(child) ?? describeChild(child, now))
      : joinFacts(describeRun(run, now), describeOrigin(run));
    const label = child ? `${run.name} › ${titleOf(child)}` : runTitle(run);
    return { label: pickText(label), description: pickText(facts), subject };
  });

  const options = {
    placeHolder: choice.prompt,
    matchOnDescription: true,
    canPickMany: isMany && items.length > 1,
  };
  return [(await vscode.window.showQuickPick(items, options)) ?? []].flat().map(({ subject }) => subject);
}
