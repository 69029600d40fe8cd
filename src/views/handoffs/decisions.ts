import * as vscode from "vscode";
import { awaitsDecision, type CleanReport, isPutAway } from "../../api/handoffs.ts";
import { nameSome, plainText } from "../../base/text.ts";
import { describeClean, describeKept } from "../../format/handoffs.ts";
import { handoffTitle } from "../../format/runs.ts";
import { notify } from "../notifications.ts";
import type { Projects } from "../projects/projects.ts";
import {
  addressOf,
  chooseChild,
  chooseChildren,
  describeChildsHandoff,
  revisionOf,
  targetOf,
} from "../target.ts";

/** It asks nothing, since it can be taken back. */
export async function discard(projects: Projects, given: unknown): Promise<void> {
  const subjects = await chooseChildren(projects, given, {
    prompt: "Discard which handoffs?",
    otherwise: "No handoff waits for a decision.",
    child: ({ handoff, reusedFrom }) =>
      !!handoff && !reusedFrom && awaitsDecision(handoff) && !isPutAway(handoff.state),
    describeChild: describeChildsHandoff,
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
    otherwise: "None of the listed runs has a discarded or superseded handoff.",
    child: ({ handoff, reusedFrom }) =>
      !!handoff && isPutAway(handoff.state) && !handoff.isExpired && !reusedFrom,
    describeChild: describeChildsHandoff,
  });
  for (const { project, run, child } of subjects)
    await project.client.call("handoffs.bringBack", { run: run.id, keys: [child.key] });
}

export async function createBranch(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseChild(projects, given, {
    prompt: "Make a branch of which handoff?",
    otherwise: "No handoff waits for a decision.",
    child: ({ handoff }) => handoff?.state === "ready",
    describeChild: describeChildsHandoff,
  });
  if (!subject || !(await projects.reviewed.confirm([subject]))) return;

  const value = handoffTitle(subject.child)
    .toLowerCase()
    .match(/[\p{L}\d]+/gu)
    ?.join("-");
  const name = (
    await vscode.window.showInputBox({ title: "Create Branch", prompt: "The branch's name", value })
  )?.trim();
  if (!name) return;

  await subject.project.client.call("handoff.branch", {
    ...revisionOf(subject),
    name,
    env: subject.project.env,
  });
  void notify("info", `The branch ${name} now holds the handoff. Your checkout is as it was.`, {
    "Discard the Handoff": ["discard", targetOf(subject)],
  });
}

export async function openWorktree(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseChild(projects, given, {
    prompt: "Open whose worktree?",
    otherwise: "No child has a worktree.",
    child: ({ handoff }) => handoff?.worktreePath !== undefined || handoff?.state === "ready",
    describeChild: describeChildsHandoff,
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
