import PQueue from "p-queue";
import type { ReviewComment } from "../../api/handoffs.ts";
import { LanesError } from "../../base/errors.ts";
import { currentAttempt } from "../domain/state.ts";
import type { Worktree } from "../domain/worktree-state.ts";
import { findMergeBase } from "../git/applied.ts";
import { resolveBase } from "../git/base.ts";
import { mergeTrees } from "../git/merge.ts";
import { textOf } from "../git/names.ts";
import { pin } from "../git/repository.ts";
import { authorOf, checkIsNotExpired, finishedCapture, handoffName, sourceGit } from "../handoffs/review.ts";
import { type Handoff, workersIn } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import type { Entry } from "../storage/schemas/entries.ts";
import { managerOf } from "../worktrees/manager.ts";
import { sendBack } from "./resume.ts";

// Sends a handoff back to its child, with the user's comments or with a conflict.

const maxComments = 200;

/** Adds or replaces a comment. A comment with no text is withdrawn. */
export function saveComment({ run, child, worktree }: Handoff, comment: ReviewComment): void {
  // A client repeats its request after a change of host, and the comment may have been sent meanwhile.
  if (worktree.sentComments.get(comment.id) === comment.text) return;
  if (worktree.comments.size >= maxComments && !worktree.comments.has(comment.id))
    throw new LanesError("limit", `${maxComments} comments are waiting to be sent. Send those first.`);

  run.record({ type: "review.commented", key: child.plan.key, comment });
}

/** Sends a message to the handoff's author, and records the entries in the handoff's run in the same write. */
function sendToAuthor(
  services: Services,
  handoff: Handoff,
  message: string,
  ...entries: Entry[]
): Promise<void> {
  return sendBack(services, authorOf(handoff), message, [handoff.run, entries]);
}

const queues = new WeakMap<Worktree, PQueue>();

/** Two requests at once, as after a double click, would otherwise both send the same comments or conflict. */
function oneAtATime<Result>(send: (services: Services, handoff: Handoff) => Promise<Result>): typeof send {
  return (services, handoff) => {
    const queue = queues.get(handoff.worktree) ?? new PQueue({ concurrency: 1 });
    queues.set(handoff.worktree, queue);
    return queue.add(() => send(services, handoff));
  };
}

export const sendComments = oneAtATime(sendUnsentComments);
export const sendConflict = oneAtATime(sendCurrentConflict);

/** Sends the unsent comments to the child, and returns how many there were. */
async function sendUnsentComments(services: Services, handoff: Handoff): Promise<number> {
  const { child, worktree } = handoff;
  checkIsNotExpired(handoff);
  const { tree } = await managerOf(services, handoff).preview();

  const comments = [...worktree.comments.values()];
  // There are none if an earlier host sent them, and died before it could reply to this request.
  if (comments.length === 0) return 0;

  await pin(sourceGit(handoff), worktree, "reviewed", tree);
  const sent: Entry = { type: "review.sent", key: child.plan.key, ids: comments.map(({ id }) => id), tree };
  await sendToAuthor(services, handoff, commentsMessage(comments), sent);
  return comments.length;
}

function commentsMessage(comments: ReviewComment[]): string {
  const inOrder = comments.toSorted((a, b) => a.path.localeCompare(b.path) || a.line - b.line);
  const items = inOrder.map(({ path, line, endLine, side, quote, text }) => {
    const place = `${path}:${line}${endLine > line ? `-${endLine}` : ""}`;
    const heading = `## ${place}${side === "before" ? " (before your change)" : ""}`;
    return [heading, quote.replace(/^/gm, "> "), text].join("\n\n");
  });

  return [
    "The user has reviewed your changes. Deal with each comment in your working folder, and then say briefly what you changed.",
    ...items,
  ].join("\n\n");
}

/** Moves the child's worktree onto the current checkout, and asks the child to resolve the conflicts. */
async function sendCurrentConflict(services: Services, handoff: Handoff): Promise<void> {
  const { child, worktree } = handoff;
  const name = handoffName(handoff);
  await managerOf(services, handoff).refresh();

  const capture = finishedCapture(handoff);
  if (workersIn(handoff).some((worker) => currentAttempt(worker.child)))
    throw new LanesError(
      "still_running",
      `The pi of "${name}" is still open in its worktree. Stop it first.`,
    );

  // Another merge would put new conflict markers around the old ones.
  if (capture?.marked.length) return sendToAuthor(services, handoff, markersMessage(capture.marked));

  const git = sourceGit(handoff, { signal: services.closing });
  const { base: onto } = await resolveBase(git, { snapshot: true });
  const ours = await git.resolveTree(onto);

  const sides = capture && {
    base: await findMergeBase(git, worktree, capture, ours),
    ours,
    theirs: capture.tree,
  };
  const conflicts = sides ? (await mergeTrees(git, sides, { isForReading: true })).conflicts : [];
  if (conflicts.length === 0)
    throw new LanesError("no_conflict", `"${name}" has no conflict with the checkout. Apply it.`);

  await pin(git, worktree, "onto", onto);
  const moving: Entry = { type: "worktree.moving", key: child.plan.key, onto };
  await sendToAuthor(services, handoff, conflictMessage(conflicts.map(textOf)), moving);
}

function markersMessage(paths: string[]): string {
  return [
    "These files still have conflict markers:",
    paths.map((path) => `- ${path}`).join("\n"),
    "Resolve each conflict so that both sides keep their intent. Remove all markers, and then say briefly what you did.",
  ].join("\n\n");
}

function conflictMessage(paths: string[]): string {
  return [
    "The project has changed since you started, and your changes conflict with it. Your working folder now holds a merge of both. These files have conflicts:",
    paths.map((path) => `- ${path}`).join("\n"),
    'Between conflict markers, "checkout" is the project and "handoff" is your work. A file without markers is binary, or one side removed it. Such a file is as you left it, and the project\'s version is in HEAD. Resolve each conflict so that both sides keep their intent. Remove all markers, and then say briefly what you did.',
  ].join("\n\n");
}
