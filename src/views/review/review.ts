import { posix } from "node:path";
import * as vscode from "vscode";
import { type ChangedFile, isReviewable } from "../../api/handoffs.ts";
import type { HostApi } from "../../api/methods.ts";
import { joinFacts, oneLine } from "../../base/text.ts";
import { handoffTitle } from "../../format/runs.ts";
import { filesOf } from "../handoffs/changes.ts";
import type { Row } from "../live-tree.ts";
import { notify } from "../notifications.ts";
import type { Projects } from "../projects/projects.ts";
import { addressOf, type ChildSubject, chooseChild, describeChildsHandoff } from "../target.ts";
import { type HandoffFile, handoffUri } from "./files.ts";

type Against = HostApi["handoff.files"]["params"]["against"];

function chooseHandoff(
  projects: Projects,
  given: unknown,
  prompt: string,
  but?: ChildSubject,
): Promise<ChildSubject | undefined> {
  return chooseChild(projects, given, {
    prompt,
    otherwise: "Nothing waits for review. A child that works in a worktree hands its changes back here.",
    child: ({ runId, handoff }) =>
      runId !== but?.child.runId &&
      !!handoff &&
      isReviewable(handoff) &&
      ["pending", "ready"].includes(handoff.state),
    describeChild: describeChildsHandoff,
  });
}

/** What a click in the Handoffs tree does. A handoff that came back revised shows what has changed since. */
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

  const files = await right.project.client.call("handoff.files", {
    ...addressOf(right),
    against: addressOf(left),
    isFresh: true,
  });
  if (files.length === 0) return void notify("info", "The two handoffs have the same files.");

  const sides = files.map((file) => sidesOf(file, placeOf(left), placeOf(right), !file.lines));
  await openChanges(`${handoffTitle(left.child)} ↔ ${handoffTitle(right.child)}`, sides);
}

/** A log, such as a check's. The editor follows it as it grows. */
export async function showOutput(given: unknown): Promise<void> {
  const { log } = given as { log: string };
  await vscode.commands.executeCommand("vscode.open", vscode.Uri.file(log));
}

async function showChanges(projects: Projects, subject: ChildSubject, against: Against): Promise<void> {
  const { run, child } = subject;
  const { client, env } = subject.project;
  const isSince = against === "lastReview";
  const isRunning = child.handoff?.state === "pending";

  // This takes in any edits in the worktree, and the files are then those of exactly that revision.
  const handoff = isRunning ? undefined : await client.call("handoff.patch", { ...addressOf(subject), env });
  const revision = handoff?.revision || undefined;
  const files = await client.call("handoff.files", {
    ...addressOf(subject),
    against,
    revision,
    isFresh: false,
  });
  projects.reviewed.note(subject, revision ?? 0);

  const nothing = `${handoffTitle(child)} has changed nothing${isSince ? " since your review" : isRunning ? " yet" : ""}.`;
  const remark = (handoff ?? child.handoff)?.notes.join(" ") || (files.length === 0 && nothing);
  if (remark) void notify("warning", remark);
  if (files.length === 0) return;

  const place = placeOf(subject);
  const sides = files.map((file) =>
    sidesOf(file, { ...place, side: "before" }, { ...place, side: "after" }, !file.lines),
  );
  await openChanges(
    joinFacts(handoffTitle(child), isSince ? "since your review" : isRunning ? "so far" : oneLine(run.name)),
    sides,
  );
}

/** By itself, a file opens in the editor for its kind, so an image shows as one. */
async function showFile(subject: ChildSubject, path: string): Promise<void> {
  const file = (await filesOf(subject)).find((each) => each.path === path);
  if (!file) return;

  const place = placeOf(subject);
  const [only, before, after] = sidesOf(
    file,
    { ...place, side: "before" },
    { ...place, side: "after" },
    false,
  );
  const title = oneLine(`${posix.basename(path)} (${handoffTitle(subject.child)})`);

  if (before && after) await vscode.commands.executeCommand("vscode.diff", before, after, title);
  else await vscode.commands.executeCommand("vscode.open", only, {}, title);
}

async function openChanges(title: string, sides: Sides[]): Promise<void> {
  await vscode.commands.executeCommand("vscode.changes", title, sides);
}

type Place = Omit<HandoffFile, "path">;
type Sides = [label: vscode.Uri | undefined, before: vscode.Uri | undefined, after: vscode.Uri | undefined];

function placeOf({ project, run, child }: ChildSubject): Place {
  return { root: project.project.root, run: child.reusedFrom ?? run.id, key: child.key };
}

function sidesOf(
  { status, path, from, before, after }: ChangedFile,
  left: Place,
  right: Place,
  summarises: boolean,
): Sides {
  const isSummary = summarises || undefined;
  const original =
    status === "added" ? undefined : handoffUri({ ...left, path: from ?? path, object: before, isSummary });
  const modified =
    status === "deleted" ? undefined : handoffUri({ ...right, path, object: after, isSummary });
  return [modified ?? original, original, modified];
}
