import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import * as vscode from "vscode";
import { type ApplyView, pathsOf } from "../../api/handoffs.ts";
import { hasCode, LanesError, messageOf } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { nameSome, plainText } from "../../base/text.ts";
import { describeApply } from "../../format/handoffs.ts";
import { noteReady } from "../commands/first-run.ts";
import type { Row } from "../live-tree.ts";
import { notify } from "../notifications.ts";
import type { OpenProject } from "../projects/open-project.ts";
import type { Projects } from "../projects/projects.ts";
import {
  addressOf,
  type ChildSubject,
  chooseChild,
  chooseChildren,
  describeChildsHandoff,
  revisionOf,
  targetOf,
} from "../target.ts";
import { notificationText } from "../text.ts";
import { filesOf } from "./changes.ts";

const checkKey = "lastCheck";

function chooseHandoffs(projects: Projects, given: unknown, prompt: string): Promise<ChildSubject[]> {
  return chooseChildren(projects, given, {
    prompt,
    otherwise: "No handoff waits to be applied.",
    child: ({ handoff }, run) => handoff?.state === "ready" && handoff.run === run.id,
    describeChild: describeChildsHandoff,
  });
}

export async function apply(
  projects: Projects,
  given: unknown,
  markers = false,
): Promise<ApplyView | undefined> {
  return start(projects, await chooseHandoffs(projects, given, "Apply which handoffs?"), { markers });
}

export async function applyWithCheck(
  projects: Projects,
  memory: vscode.Memento,
  given: unknown,
): Promise<ApplyView | undefined> {
  const subjects = await chooseHandoffs(projects, given, "Try which handoffs, in this order?");
  if (subjects.length === 0) return undefined;

  const check = await vscode.window.showInputBox({
    title: "Apply with Check",
    prompt:
      "This command runs in a scratch worktree after each handoff. Those that pass it together are applied.",
    placeHolder: "npm test",
    value: memory.get(checkKey),
    ignoreFocusOut: true,
    validateInput: (text) => (text.trim() ? undefined : "Give a command."),
  });
  if (!check) return undefined;

  await memory.update(checkKey, check);
  return start(projects, subjects, { markers: false, check });
}

async function start(
  projects: Projects,
  subjects: ChildSubject[],
  how: { markers: boolean; check?: string },
): Promise<ApplyView | undefined> {
  const project = subjects[0]?.project;
  if (!project) return undefined;
  if (subjects.some((subject) => subject.project !== project))
    throw new LanesError("mixed_checkouts", "These handoffs belong to different projects. Apply them apart.");

  if (!(await projects.reviewed.confirm(subjects))) return undefined;

  const paths = await Promise.all(subjects.map(affectedPaths));
  if (!(await saveEditors(paths.flat(), "Save and Apply"))) return undefined;

  await vscode.commands.executeCommand("piLanes.handoffs.focus");
  const handoffs = subjects.map((subject) => ({ ...revisionOf(subject), files: subject.files }));
  const result = await vscode.window.withProgress({ location: { viewId: "piLanes.handoffs" } }, () =>
    project.client.call("apply.start", {
      id: newId(),
      handoffs,
      ...how,
      cwd: project.folder,
      env: project.env,
    }),
  );

  if (!result.error) noteReady("hasApplied");
  await announce(project, subjects, result);
  return result;
}

async function affectedPaths(subject: ChildSubject): Promise<string[]> {
  const paths = subject.files ?? (await filesOf(subject)).flatMap(pathsOf);
  return paths.map((path) => join(subject.child.handoff?.source ?? "", path));
}

/** An editor with unsaved changes would hide what is written to its file, and overwrite it later. */
async function saveEditors(paths: string[], consent: string): Promise<boolean> {
  const affected = new Set(paths);
  const unsaved = vscode.workspace.textDocuments.filter(
    ({ isDirty, uri }) =>
      isDirty && uri.scheme === "file" && existsSync(uri.fsPath) && affected.has(realpathSync(uri.fsPath)),
  );
  if (unsaved.length === 0) return true;

  const names = nameSome(unsaved.map(({ uri }) => vscode.workspace.asRelativePath(uri)));
  const question = notificationText(`There are unsaved changes in ${names}.`);
  if ((await vscode.window.showWarningMessage(question, { modal: true }, consent)) !== consent) return false;
  return (await Promise.all(unsaved.map((document) => document.save()))).every(Boolean);
}

async function announce(
  { project }: OpenProject,
  subjects: ChildSubject[],
  result: ApplyView,
): Promise<void> {
  const { root } = project;
  const { error, steps, source, check } = result;
  const conflict = steps.find(({ state }) => state === "conflict");
  const failure = steps.find(({ state }) => state === "failed");
  const [marked] = error
    ? []
    : steps.filter(({ state }) => state === "passed").flatMap(({ conflicts }) => conflicts);

  const targets = subjects.flatMap((subject) =>
    (subject.files ?? [undefined]).map((file) => ({ ...targetOf(subject), file })),
  );
  const level = error || conflict || failure || marked ? "warning" : "info";
  void notify(level, describeApply(result).join(" "), {
    "Apply the Others": conflict?.isWithOthers &&
      targets.length > 0 && ["apply", targets.filter(({ key }) => key !== conflict.key)],
    "Send to Child": conflict &&
      !conflict.isWithOthers && ["sendConflict", { root, run: conflict.run, key: conflict.key }],
    "Apply with Markers": conflict && check === undefined && ["applyWithMarkers", targets],
    "Show Output": failure && ["showOutput", { log: failure.logPath }],
    Undo: !error && result.files.length > 0 && ["undoApply", { root, apply: result.id }],
  });

  if (marked && existsSync(join(source, marked)))
    await vscode.commands.executeCommand("vscode.open", vscode.Uri.file(join(source, marked)));
}

/** Given an apply, it undoes that one or none. */
export async function undoApply(projects: Projects, given: unknown): Promise<ApplyView | undefined> {
  const { root, apply } = (given ?? {}) as Partial<Row>;
  await projects.use();
  const project = root ? projects.at(root) : await projectWithApply(projects);
  if (!project) return undefined;

  const last = await project.client.call("apply.last", {});
  if (!last) throw new LanesError("nothing_to_undo", "There is no apply to undo.");
  if (apply && apply !== last.id)
    throw new LanesError("not_last_apply", "That is not the last apply. Undo Apply takes them back in turn.");
  if (
    !(await saveEditors(
      last.files.map((path) => join(last.source, path)),
      "Save and Undo",
    ))
  )
    return undefined;

  const request = { id: newId(), env: project.env };
  const undone = await project.client.call("apply.undo", request).catch(async (error: unknown) => {
    if (!hasCode(error, "confirmation_needed", "conflict")) throw error;

    const [force, skip] = ["Undo Anyway", "Leave It and Skip to the Apply Before"];
    const choices = hasCode(error, "conflict") ? [skip] : [force, skip];
    const detail = plainText(messageOf(error));
    const choice = await vscode.window.showWarningMessage(
      "The last apply was not undone.",
      { modal: true, detail },
      ...choices,
    );
    if (!choice || (await project.client.call("apply.last", {}))?.id !== last.id) return undefined;
    return project.client.call("apply.undo", { ...request, force: choice === force, skip: choice === skip });
  });
  if (undone) void notify("info", describeApply(undone).join(" "));
  return undone;
}

/** Asks only if there is something to undo in several. */
async function projectWithApply(projects: Projects): Promise<OpenProject | undefined> {
  const lasts = await Promise.all(projects.all.map(({ client }) => client.call("apply.last", {})));
  const [only, other] = projects.all.filter((_, index) => lasts[index]);
  return only && !other ? only : projects.choose();
}

export async function cancelTrain(projects: Projects, given: unknown): Promise<void> {
  const { root, apply } = given as Required<Row>;
  await projects.at(root).client.call("apply.cancel", { id: apply });
}

export async function resumeTrain(projects: Projects, given: unknown): Promise<void> {
  const { root, apply } = given as Required<Row>;
  const project = projects.at(root);
  await announce(project, [], await project.client.call("apply.resume", { id: apply, env: project.env }));
}

export async function sendConflict(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseChild(projects, given, {
    prompt: "Whose conflict with the checkout should its child resolve?",
    otherwise: "No handoff waits to be applied.",
    child: ({ handoff }) => handoff?.state === "ready",
    describeChild: describeChildsHandoff,
  });
  await subject?.project.client.call("handoff.sendConflict", {
    ...addressOf(subject),
    env: subject.project.env,
  });
}
