import * as vscode from "vscode";
import type { ChangedFile } from "../../protocol/runs.ts";
import { childTitle, describeHandoff, oneLine } from "../../protocol/wording.ts";
import type { Projects } from "../projects/projects.ts";
import { addressOf, chooseChild, type Target, targetOf } from "../target.ts";
import { notificationText } from "../text.ts";
import { handoffUri } from "./files.ts";

/** Opens all of a handoff's files in the multi-file diff editor. */
export async function review(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseChild(projects, given, {
    prompt: "Review which handoff?",
    otherwise: "Nothing waits for review. A child that works in a worktree hands its changes back here.",
    child: ({ handoff }) => handoff?.state === "ready",
    describeChild: ({ handoff }) => (handoff ? describeHandoff(handoff) : ""),
  });
  if (!subject) return;

  const { project, run, child } = subject;
  const files = await project.client.call("handoff.files", addressOf(subject));

  const remark =
    child.handoff?.notes.join(" ") || (files.length === 0 && `${childTitle(child)} changed nothing.`);
  if (remark) void vscode.window.showWarningMessage(notificationText(remark));
  if (files.length === 0) return;

  const sides = files.map((file) => sidesOf(targetOf(subject), file));
  await vscode.commands.executeCommand(
    "vscode.changes",
    `${childTitle(child)} · ${oneLine(run.name)}`,
    sides,
  );
}

function sidesOf(
  target: Target,
  { status, path, from, before, after }: ChangedFile,
): (vscode.Uri | undefined)[] {
  const original = status === "added" ? undefined : handoffUri(target, from ?? path, before);
  const modified = status === "deleted" ? undefined : handoffUri(target, path, after);
  return [modified ?? original, original, modified];
}
