import { posix } from "node:path";
import * as vscode from "vscode";
import { type ChangedFile, isReviewable } from "../../api/handoffs.ts";
import type { HostApi } from "../../api/methods.ts";
import { joinFacts, oneLine } from "../../base/text.ts";
import { handoffTitle } from "../../format/runs.ts";
import { notify } from "../dialogs.ts";
import { fetchFiles } from "../handoffs/changes.ts";
import type { Row } from "../live-tree.ts";
import type { Projects } from "../projects/projects.ts";
import { addressOf, type ChildSubject, chooseChild } from "../target.ts";
import { type HandoffFile, handoffUri } from "./files.ts";

type Against = HostApi["handoff.files"]["params"]["against"];

function chooseHandoff(
  projects: Projects,
  given: unknown,
  prompt: string,
  except?: ChildSubject,
): Promise<ChildSubject | undefined> {
  return chooseChild(projects, given, {
    prompt,
    ifNone: "There is no handoff to review. Run a child in a worktree to get one.",
    handoff: (handoff, { runId }) =>
      runId !== except?.child.runId && isReviewable(handoff) && ["pending", "ready"].includes(handoff.state),
  });
}

/** Handles a click in the Handoffs tree. For a revised handoff, it shows what changed since the last review. */
export async function openRow(projects: Projects, row: Row | undefined): Promise<void> {
  if (row?.log) return showOutput(row);

  const subject = await chooseHandoff(projects, row, "Review which handoff?");
  if (subject && row?.file) await showFile(subject, row.file);
  else if (subject)
    await showChanges(projects, subject, subject.child.handoff?.isRevised ? "lastReview" : "base");
}

export async function review(projects: Projects, given: unknown, against: Against = "base"): Promise<void> {
  const subject = await chooseHandoff(projects, given, "Review which handoff?");
  if (subject) await showChanges(projects, subject, against);
}

export async function compare(projects: Projects, given: unknown): Promise<void> {
  const [one, other] = [given].flat();
  const left = await chooseHandoff(projects, one, "Compare which handoff?");
  const right =
    left && (await chooseHandoff(projects, other, `Compare ${handoffTitle(left.child)} with which?`, left));
  if (!left || !right) return;

  const files = await fetchFiles(right, { against: addressOf(left), isFresh: true });
  if (files.length === 0) return void notify("info", "The two handoffs have the same files.");

  const sides = files.map((file) => sidesOf(file, placeOf(left), placeOf(right), !file.lines));
  const title = `${handoffTitle(left.child)} ↔ ${handoffTitle(right.child)}`;
  await vscode.commands.executeCommand("vscode.changes", title, sides);
}

/** Opens a log file, such as the output of a check. The editor reloads the file as it grows. */
export async function showOutput(given: unknown): Promise<void> {
  const { log } = given as { log: string };
  await vscode.commands.executeCommand("vscode.open", vscode.Uri.file(log));
}

async function showChanges(projects: Projects, subject: ChildSubject, against: Against): Promise<void> {
  const { run, child } = subject;
  const { client, env } = subject.project;
  const isSince = against === "lastReview";
  const isRunning = child.handoff?.state === "pending";

  // This call captures any edits in the worktree. The files are then listed for exactly that revision.
  const handoff = isRunning ? undefined : await client.call("handoff.patch", { ...addressOf(subject), env });
  const revision = handoff?.revision || undefined;
  const files = await fetchFiles(subject, { against, revision });
  projects.reviewed.note(subject, revision ?? 0);

  const nothing = `${handoffTitle(child)} has changed nothing${isSince ? " since your review" : isRunning ? " yet" : ""}.`;
  const remark = (handoff ?? child.handoff)?.notes.join(" ") || (files.length === 0 && nothing);
  if (remark) void notify("warning", remark);
  if (files.length === 0) return;

  const sides = files.map((file) => sidesOf(file, ...ownPlaces(subject), !file.lines));
  const scope = isSince ? "since your review" : isRunning ? "so far" : oneLine(run.name);
  await vscode.commands.executeCommand("vscode.changes", joinFacts(handoffTitle(child), scope), sides);
}

/** Opens one file in the editor for its type, so that an image is shown as an image. */
async function showFile(subject: ChildSubject, path: string): Promise<void> {
  const file = (await fetchFiles(subject)).find((each) => each.path === path);
  if (!file) return;

  const [only, before, after] = sidesOf(file, ...ownPlaces(subject), false);
  const title = oneLine(`${posix.basename(path)} (${handoffTitle(subject.child)})`);

  if (before && after) await vscode.commands.executeCommand("vscode.diff", before, after, title);
  else await vscode.commands.executeCommand("vscode.open", only, {}, title);
}

type Place = Omit<HandoffFile, "path">;
type Sides = [label: vscode.Uri | undefined, before: vscode.Uri | undefined, after: vscode.Uri | undefined];

function placeOf({ project, run, child }: ChildSubject): Place {
  return { root: project.project.root, run: child.reusedFrom ?? run.id, key: child.key };
}

function ownPlaces(subject: ChildSubject): [before: Place, after: Place] {
  return [
    { ...placeOf(subject), side: "before" },
    { ...placeOf(subject), side: "after" },
  ];
}

function sidesOf(
  { status, path, from, before, after }: ChangedFile,
  left: Place,
  right: Place,
  useSummary: boolean,
): Sides {
  const isSummary = useSummary || undefined;
  const original =
    status === "added" ? undefined : handoffUri({ ...left, path: from ?? path, object: before, isSummary });
  const modified =
    status === "deleted" ? undefined : handoffUri({ ...right, path, object: after, isSummary });
  return [modified ?? original, original, modified];
}
