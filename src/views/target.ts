import * as vscode from "vscode";
import type { HandoffView } from "../api/handoffs.ts";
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
import { pickText } from "./dialogs.ts";
import type { OpenProject } from "./projects/open-project.ts";
import type { Projects } from "./projects/projects.ts";

/** The ids of what a command acts on. A row of our trees is a target, and so is any object of this shape. */
export interface Target {
  root: string;
  run: string;
  key?: string;
  /** One file of the child's handoff. */
  file?: string;
  /** The id of one of the child's questions. */
  question?: string;
}

/** A target whose ids have been looked up. */
export interface Subject {
  project: OpenProject;
  run: RunView;
  child?: ChildView;
}

export interface ChildSubject extends Subject {
  child: ChildView;
  /** If set, the command acts only on these files of the handoff. */
  files?: string[];
}

/** Says what the user can pick when a command has no target. Only what passes one of the filters is listed. */
export interface PickRules {
  prompt: string;
  /** The message that is shown when there is nothing to pick. */
  ifNone: string;
  /** The filter for runs. */
  run?: (run: RunView) => boolean;
  /** The filter for children. */
  child?: (child: ChildView) => boolean;
  /** The filter for children that are listed by their handoff's title and state. Give either this or `child`. */
  handoff?: (handoff: HandoffView, child: ChildView, run: RunView) => boolean;
  /** Replaces the state that is shown beside each child. */
  describeChild?: (child: ChildView) => string;
}

export function targetOf({ project, run, child }: Subject): Target {
  return { root: project.project.root, run: run.id, key: child?.key };
}

/** Returns the fields with which a call to the host names a child. */
export function addressOf({ run, child }: ChildSubject): { run: string; key: string } {
  return { run: run.id, key: child.key };
}

/** Returns the address of the handoff, with the revision that the window shows. */
export function addressWithRevision(subject: ChildSubject): { run: string; key: string; revision?: number } {
  const { handoff } = subject.child;
  return { ...addressOf(subject), revision: handoff?.state === "ready" ? handoff.revision : undefined };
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

function allFitting(projects: Projects, rules: PickRules): Subject[] {
  return projects.all.flatMap((project) => project.runs.flatMap((run) => subjectsIn(project, run, rules)));
}

/** Returns the run or child that the command received. Otherwise it asks the user to pick one that fits. */
export async function chooseSubject(
  projects: Projects,
  given: unknown,
  rules: PickRules,
): Promise<Subject | undefined> {
  await projects.connectAll();
  const [target] = targetsIn(given);
  if (!target) return (await pick(allFitting(projects, rules), rules))[0];

  const subject = await subjectAt(projects, target);
  if (subject.child || rules.run) return subject;

  // The command acts on a child, but it received a whole run.
  const fitting = subjectsIn(subject.project, subject.run, rules);
  return fitting.length === 1 ? fitting[0] : (await pick(fitting, rules))[0];
}

/** Returns the children of the selected rows. Otherwise it asks the user to pick any number of children. */
export async function chooseChildren(
  projects: Projects,
  given: unknown,
  rules: Omit<PickRules, "run">,
): Promise<ChildSubject[]> {
  await projects.connectAll();
  const byChild = Map.groupBy(targetsIn(given), ({ run, key }) => `${run}/${key}`);
  if (byChild.size === 0)
    return (await pick(allFitting(projects, rules), rules, { isMany: true })) as ChildSubject[];

  const subjects = [...byChild.values()].map(async (targets) => {
    const files = targets.flatMap(({ file }) => file ?? []);
    return {
      ...(await subjectAt(projects, targets[0] as Target)),
      files: files.length === targets.length ? files : undefined,
    };
  });
  return (await Promise.all(subjects)).filter((subject) => subject.child) as ChildSubject[];
}

export async function chooseChild(
  projects: Projects,
  given: unknown,
  rules: Omit<PickRules, "run">,
): Promise<ChildSubject | undefined> {
  return (await chooseSubject(projects, given, rules)) as ChildSubject | undefined;
}

function subjectsIn(project: OpenProject, run: RunView, rules: PickRules): Subject[] {
  const fits = (child: ChildView): boolean | undefined =>
    rules.child?.(child) ?? (child.handoff && rules.handoff?.(child.handoff, child, run));
  const children = run.children.filter(fits).map((child) => ({ project, run, child }));
  return [...(rules.run?.(run) ? [{ project, run }] : []), ...children];
}

async function pick(subjects: Subject[], rules: PickRules, { isMany = false } = {}): Promise<Subject[]> {
  if (subjects.length === 0) {
    void vscode.window.showInformationMessage(rules.ifNone);
    return [];
  }

  const titleOf = rules.handoff ? handoffTitle : childTitle;
  const now = Date.now();
  const describe = (child: ChildView): string =>
    rules.describeChild?.(child) ??
    (rules.handoff && child.handoff ? describeHandoff(child.handoff) : describeChild(child, now));
  const items = subjects.map((subject) => {
    const { run, child } = subject;
    const facts = child ? describe(child) : joinFacts(describeRun(run, now), describeOrigin(run));
    const label = child ? `${run.name} › ${titleOf(child)}` : runTitle(run);
    return { label: pickText(label), description: pickText(facts), subject };
  });

  const canPickMany = isMany && items.length > 1;
  const options = { placeHolder: rules.prompt, matchOnDescription: true, canPickMany };
  return [(await vscode.window.showQuickPick(items, options)) ?? []].flat().map(({ subject }) => subject);
}
