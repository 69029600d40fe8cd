import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import * as vscode from "vscode";
import { type ApplyView, pathsOf } from "../../api/handoffs.ts";
import { hasCode, LanesError } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { nameSome } from "../../base/text.ts";
import { describeApply } from "../../format/handoffs.ts";
import { noteReady } from "../commands/first-run.ts";
import { askAfterError, askText, notificationText, notify } from "../dialogs.ts";
import type { Row } from "../live-tree.ts";
import type { OpenProject } from "../projects/open-project.ts";
import type { Projects } from "../projects/projects.ts";
import {
  addressOf,
  addressWithRevision,
  type ChildSubject,
  chooseChild,
  chooseChildren,
  targetOf,
} from "../target.ts";
import { fetchFiles } from "./changes.ts";

const checkKey = "lastCheck";

function chooseHandoffs(projects: Projects, given: unknown, prompt: string): Promise<ChildSubject[]> {
  return chooseChildren(projects, given, {
    prompt,
    ifNone: "No handoff is ready to apply.",
    handoff: (handoff, _child, run) => handoff.state === "ready" && handoff.run === run.id,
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
  const subjects = await chooseHandoffs(
    projects,
    given,
    "Check and apply which handoffs? They are tried in this order.",
  );
  if (subjects.length === 0) return undefined;

  const prompt =
    "Pi Lanes runs this command in a scratch worktree after each handoff, and applies the handoffs that pass together.";
  const check = await askText("Apply with Check", prompt, {
    placeHolder: "npm test",
    value: memory.get(checkKey),
    ifEmpty: "Enter a command.",
  });
  if (!check) return undefined;

  await memory.update(checkKey, check);
  return start(projects, subjects, { markers: false, check });
}

async function start(
  projects: Projects,
  subjects: ChildSubject[],
  options: { markers: boolean; check?: string },
): Promise<ApplyView | undefined> {
  const project = subjects[0]?.project;
  if (!project) return undefined;
  if (subjects.some((subject) => subject.project !== project))
    throw new LanesError(
      "mixed_checkouts",
      "These handoffs belong to different projects. Apply the handoffs of one project at a time.",
    );

  if (!(await projects.reviewed.confirm(subjects))) return undefined;

  const paths = await Promise.all(subjects.map(affectedPaths));
  if (!(await saveEditors(paths.flat(), "Save and Apply"))) return undefined;

  await vscode.commands.executeCommand("piLanes.handoffs.focus");
  const handoffs = subjects.map((subject) => ({ ...addressWithRevision(subject), files: subject.files }));
  const request = { id: newId(), handoffs, ...options, cwd: project.folder, env: project.env };
  const result = await vscode.window.withProgress({ location: { viewId: "piLanes.handoffs" } }, () =>
    project.client.call("apply.start", request),
  );

  if (!result.error) noteReady("hasApplied");
  await announce(project.project.root, subjects, result);
  return result;
}

async function affectedPaths(subject: ChildSubject): Promise<string[]> {
  const paths = subject.files ?? (await fetchFiles(subject)).flatMap(pathsOf);
  return paths.map((path) => join(subject.child.handoff?.source ?? "", path));
}

/** Offers to save the editors of these files. An unsaved editor would hide the change and later overwrite it. */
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

async function announce(root: string, subjects: ChildSubject[], result: ApplyView): Promise<void> {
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

/** Undoes the last apply. If the command names another apply, it undoes nothing. */
export async function undoApply(projects: Projects, given: unknown): Promise<ApplyView | undefined> {
  const { root, apply } = (given ?? {}) as Partial<Row>;
  await projects.connectAll();
  const project = root ? projects.at(root) : await projectWithApply(projects);
  if (!project) return undefined;

  const last = await project.client.call("apply.last", {});
  if (!last) throw new LanesError("nothing_to_undo", "There is no apply to undo.");
  if (apply && apply !== last.id)
    throw new LanesError(
      "not_last_apply",
      "Only the last apply can be undone. Use Undo Apply to undo the later ones first.",
    );
  const paths = last.files.map((path) => join(last.source, path));
  if (!(await saveEditors(paths, "Save and Undo"))) return undefined;

  const request = { id: newId(), env: project.env };
  const undone = await project.client.call("apply.undo", request).catch(async (error: unknown) => {
    if (!hasCode(error, "confirmation_needed", "conflict")) throw error;

    const [force, skip] = ["Undo Anyway", "Keep It and Skip to the Previous Apply"];
    const choices = hasCode(error, "conflict") ? [skip] : [force, skip];
    const choice = await askAfterError("The last apply was not undone.", error, choices);
    if (!choice || (await project.client.call("apply.last", {}))?.id !== last.id) return undefined;
    return project.client.call("apply.undo", { ...request, force: choice === force, skip: choice === skip });
  });
  if (undone) void notify("info", describeApply(undone).join(" "));
  return undone;
}

/** Returns the only project that has an apply to undo. Otherwise it asks the user to pick a project. */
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
  const { client, env } = projects.at(root);
  await announce(root, [], await client.call("apply.resume", { id: apply, env }));
}

export async function sendConflict(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseChild(projects, given, {
    prompt: "Which child should resolve its conflict with the checkout?",
    ifNone: "No handoff is ready to apply.",
    handoff: ({ state }) => state === "ready",
  });
  if (!subject) return;

  const { client, env } = subject.project;
  await client.call("handoff.sendConflict", { ...addressOf(subject), env });
}
