import type { ReviewComment } from "../../api/handoffs.ts";
import { LanesError } from "../../base/errors.ts";
import { openAttempt } from "../domain/state.ts";
import { mergeBaseOf } from "../git/applied.ts";
import { resolveBase } from "../git/base.ts";
import { mergeTrees } from "../git/merge.ts";
import { textOf } from "../git/names.ts";
import { pin } from "../git/repository.ts";
import { sourceGit } from "../git/source.ts";
import { authorOf, checkRetained, finishedCapture, handoffName } from "../handoffs/review.ts";
import { type Handoff, workersIn } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import { managerOf } from "../worktrees/manager.ts";
import { sendBack } from "./resume.ts";

// Sending a handoff back to its child, with a person's comments or with a conflict.

const mostComments = 200;

/** Adds a comment or rewrites it. One with no text is withdrawn. */
export function saveComment({ run, child, worktree }: Handoff, comment: ReviewComment): void {
  if (worktree.comments.size >= mostComments && !worktree.comments.has(comment.id))
    throw new LanesError("limit", `${mostComments} comments wait to be sent. Send those first.`);

  run.record({ type: "review.commented", key: child.plan.key, comment });
}

/** Gives how many it sent. */
export async function sendComments(services: Services, handoff: Handoff): Promise<number> {
  const { run, child, worktree } = handoff;
  checkRetained(handoff);
  const { tree } = await managerOf(services, handoff).preview();

  // They may have gone already, to a host that died before it could say so.
  const comments = [...worktree.comments.values()];
  if (comments.length === 0) return 0;

  await pin(sourceGit(handoff), worktree, "reviewed", tree);
  const ids = comments.map(({ id }) => id);
  await sendBack(services, authorOf(handoff), commentsMessage(comments), [
    run,
    [{ type: "review.sent", key: child.plan.key, ids, tree }],
  ]);
  return comments.length;
}

function commentsMessage(comments: ReviewComment[]): string {
  const inOrder = comments.toSorted((a, b) => a.path.localeCompare(b.path) || a.line - b.line);
  const items = inOrder.map(({ path, line, endLine, side, quote, text }) => {
    const place = `${path}:${line}${endLine > line ? `-${endLine}` : ""}`;
    return [
      `## ${place}${side === "before" ? " (before your change)" : ""}`,
      quote.replace(/^/gm, "> "),
      text,
    ].join("\n\n");
  });

  return [
    "A person has reviewed your changes. Deal with each comment in your working folder, and then say briefly what you changed.",
    ...items,
  ].join("\n\n");
}

/** Moves the child's worktree onto the checkout as it is now, and has the child resolve what conflicts. */
export async function sendConflict(services: Services, handoff: Handoff): Promise<void> {
  const { run, child, worktree } = handoff;
  const key = handoffName(handoff);
  await managerOf(services, handoff).refresh();

  const capture = finishedCapture(handoff);
  if (workersIn(handoff).some((worker) => openAttempt(worker.child)))
    throw new LanesError("still_running", `The pi of "${key}" is still open in its worktree. Stop it first.`);

  // A merge would put markers around its markers.
  if (capture?.marked.length)
    return sendBack(services, authorOf(handoff), markersMessage(capture.marked), [run, []]);

  const git = sourceGit(handoff, { signal: services.closing });
  const { base: onto } = await resolveBase(git, { snapshot: true });
  const ours = await git.treeOf(onto);

  const sides = capture && {
    base: await mergeBaseOf(git, worktree, capture, ours),
    ours,
    theirs: capture.tree,
  };
  const conflicts = sides ? (await mergeTrees(git, sides, true)).conflicts : [];
  if (conflicts.length === 0)
    throw new LanesError("no_conflict", `"${key}" has no conflict with the checkout. Apply it.`);

  await pin(git, worktree, "onto", onto);
  await sendBack(services, authorOf(handoff), conflictMessage(conflicts.map(textOf)), [
    run,
    [{ type: "worktree.moving", key: child.plan.key, onto }],
  ]);
}

function markersMessage(paths: string[]): string {
  return [
    "These files still have conflict markers:",
    paths.map((path) => `- ${path}`).join("\n"),
    "Resolve each so that both sides keep their intent, leave no marker, and then say briefly what you did.",
  ].join("\n\n");
}

function conflictMessage(paths: string[]): string {
  return [
    "The project has changed since you started, and your changes conflict with it. Your working folder now holds the two merged. These files need you:",
    paths.map((path) => `- ${path}`).join("\n"),
    'Between conflict markers, "checkout" is the project and "handoff" is your work. A file without markers is binary, or one side removed it: it is as you left it, and the project\'s version is in HEAD. Resolve each so that both sides keep their intent, leave no marker, and then say briefly what you did.',
  ].join("\n\n");
}
