import * as vscode from "vscode";
import { awaitsDecision, type CleanReport, isHiddenHandoff } from "../../api/handoffs.ts";
import { nameSome, plainText } from "../../base/text.ts";
import { describeClean, describeKept } from "../../format/handoffs.ts";
import { handoffTitle } from "../../format/runs.ts";
import { notify } from "../dialogs.ts";
import type { Projects } from "../projects/projects.ts";
import { addressOf, addressWithRevision, chooseChild, chooseChildren, targetOf } from "../target.ts";

/** Discards without a confirmation, because Bring Back undoes it. */
export async function discard(projects: Projects, given: unknown): Promise<void> {
  const subjects = await chooseChildren(projects, given, {
    prompt: "Discard which handoffs?",
    ifNone: "No handoff is waiting for a decision.",
    handoff: (handoff, { reusedFrom }) =>
      !reusedFrom && awaitsDecision(handoff) && !isHiddenHandoff(handoff.state),
  });
  if (subjects.length === 0) return;

  for (const { project, run, child } of subjects)
    await project.client.call("handoffs.discard", { run: run.id, keys: [child.key] });
  void notify("info", `Discarded ${nameSome(subjects.map(({ child }) => handoffTitle(child)))}.`, {
    "Bring Back": ["bringBack", subjects.map(targetOf)],
  });
}

export async function bringBack(projects: Projects, given: unknown): Promise<void> {
  const subjects = await chooseChildren(projects, given, {
    prompt: "Bring back which handoffs?",
    ifNone: "None of the listed runs has a discarded or superseded handoff.",
    handoff: ({ state, isExpired }, { reusedFrom }) => isHiddenHandoff(state) && !isExpired && !reusedFrom,
  });
  for (const { project, run, child } of subjects)
    await project.client.call("handoffs.bringBack", { run: run.id, keys: [child.key] });
}

export async function createBranch(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseChild(projects, given, {
    prompt: "Create a branch from which handoff?",
    ifNone: "No handoff is waiting for a decision.",
    handoff: ({ state }) => state === "ready",
  });
  if (!subject || !(await projects.reviewed.confirm([subject]))) return;

  const words = handoffTitle(subject.child).toLowerCase();
  const value = words.match(/[\p{L}\d]+/gu)?.join("-");
  const options = { title: "Create Branch", prompt: "Enter a name for the branch.", value };
  const name = (await vscode.window.showInputBox(options))?.trim();
  if (!name) return;

  const { client, env } = subject.project;
  await client.call("handoff.branch", { ...addressWithRevision(subject), name, env });
  void notify("info", `The branch ${name} now holds the handoff. Your checkout has not changed.`, {
    "Discard the Handoff": ["discard", targetOf(subject)],
  });
}

export async function openWorktree(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseChild(projects, given, {
    prompt: "Open the worktree of which child?",
    ifNone: "No child has a worktree.",
    handoff: ({ worktreePath, state }) => worktreePath !== undefined || state === "ready",
  });
  if (!subject) return;

  const { client, env } = subject.project;
  const { path } = await vscode.window.withProgress(
    { location: vscode.ProgressLocation.Window, title: "Preparing the worktree" },
    () => client.call("handoff.worktree", { ...addressOf(subject), env }),
  );
  await vscode.commands.executeCommand("vscode.openFolder", vscode.Uri.file(path), { forceNewWindow: true });
}

export async function cleanUp(
  projects: Projects,
  log: vscode.LogOutputChannel,
): Promise<CleanReport | undefined> {
  const project = await projects.choose();
  if (!project) return undefined;

  const report = await vscode.window.withProgress(
    { location: vscode.ProgressLocation.Window, title: "Cleaning up" },
    () => project.client.call("handoffs.clean", { env: project.env }),
  );
  for (const kept of report.kept) log.info(plainText(describeKept(kept)));
  void notify("info", describeClean(report), { "Show Why": report.kept.length > 0 && ["showLog"] });
  return report;
}
