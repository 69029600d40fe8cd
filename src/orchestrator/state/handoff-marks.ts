import type { HandoffView } from "../../api/handoffs.ts";
import { canWrite } from "../domain/child-abilities.ts";
import { hasReceivedFailure, type PastOutcome, verdictOf } from "../domain/state.ts";
import { captureLeftBy } from "../domain/worktree-state.ts";
import type { ChildOutcome, Entry } from "../storage/schemas/entries.ts";
import { type Handoff, type Run, type RunChild, workersIn } from "./run.ts";

// This file finds reasons not to apply a handoff. A gate result or a verdict counts only for the tree that it judged.

/** The result of one prompt of a child that worked on a handoff or reviewed it. */
interface CheckResult {
  by: string;
  /** This is absent if the worktree was never captured. */
  tree?: string;
  askedAt: number;
  endedAt: number;
  isFinished: boolean;
  /** The child's job was to change files. This is false for a reviewer. */
  isWork: boolean;
  /** The result answers a later message to the child, and not the child's task. */
  isFollowUp?: boolean;
  gate?: "passed" | "failed";
  gateCommand?: string;
  verdict?: string;
}

type Judgment = Pick<HandoffView, "objection" | "caution">;

export function judgmentOf(handoff: Handoff): Judgment {
  if (isSuperseded(handoff)) return { objection: "superseded" };

  const { worktree } = handoff;
  const reviews = worktree.reviews.map(
    (review): CheckResult => ({ ...review, isFinished: true, isWork: false }),
  );
  const workers = workersIn(handoff);
  const results = [...workers.flatMap((worker) => resultsOf(worker, handoff)), ...reviews];
  const judgment = judge(results, worktree.captures.at(-1)?.tree);
  if (judgment.objection) return judgment;

  const dropped = workers.find(
    (worker) => worker.child.supersededAt !== undefined && hasChangedFiles(worker, handoff),
  );
  if (dropped) return { objection: `holds the work of ${dropped.child.plan.key}, which was superseded` };

  const { run, child } = workers.at(-1) as RunChild;
  const wasLeftBehind = child.plan.stage && child.success && hasReceivedFailure(run.state, child);
  return wasLeftBehind ? { objection: `unfinished: its lane ended before ${child.plan.key} did` } : judgment;
}

function hasChangedFiles({ child }: RunChild, handoff: Handoff): boolean {
  const { worktree } = handoff;
  const startedAt = child.outcomes[0]?.askedAt ?? Infinity;
  const earlier = workersIn(handoff).flatMap((worker) =>
    worker.child.outcomes.filter(({ endedAt }) => endedAt <= startedAt),
  );
  const revision = Math.max(0, ...earlier.map((outcome) => outcome.revision));
  const found = captureLeftBy({ revision }, worktree);
  const left = captureLeftBy(child, worktree);
  return left !== undefined && left.tree !== (found?.tree ?? left.baseTree);
}

/** Returns whether the script started all the handoff's children because of a failure, and no longer needs them. */
export function isSuperseded(handoff: Handoff): boolean {
  return workersIn(handoff).every(({ child }) => child.supersededAt !== undefined);
}

export function objectionTo(handoff: Handoff): string | undefined {
  return judgmentOf(handoff).objection;
}

export function judge(results: CheckResult[], tree: string | undefined): Judgment {
  const inOrder = results.toSorted((a, b) => a.endedAt - b.endedAt);
  // A rewind restores an earlier tree, so the results for that tree count again.
  const about = (some: CheckResult[]): { relevant: CheckResult[]; isCurrent: boolean } => {
    const current = some.filter((result) => result.tree === tree);
    const last = some.at(-1);
    return current.length > 0 || !last
      ? { relevant: current, isCurrent: true }
      : { relevant: some.filter((result) => result.tree === last.tree), isCurrent: false };
  };

  const gates = about(inOrder.filter(({ gate }) => gate));
  const hasGateFailed = unresolvedFailures(gates.relevant).length > 0;
  if (hasGateFailed && gates.isCurrent) return { objection: "gate failed" };

  const last = unresolvedFailures(about(inOrder).relevant).findLast(({ gate }) => !gate);
  if (last) return { objection: last.isWork ? "unfinished" : `unfinished: ${last.by} did not finish` };

  // A review overrules the reviews that ended before it began, but not one that ran at the same time.
  const reviews = about(inOrder.filter(({ verdict }) => verdict !== undefined));
  const block = reviews.relevant.findLast(
    ({ verdict, endedAt }) =>
      verdict === "blocked" && !reviews.relevant.some(({ askedAt }) => askedAt > endedAt),
  );
  if (block)
    return {
      objection: reviews.isCurrent ? `blocked by ${block.by}` : "changed since its review, which blocked it",
    };
  if (hasGateFailed) return { objection: "changed since its gate failed" };

  if (!reviews.isCurrent) return { caution: "changed since its review" };
  return gates.isCurrent ? {} : { caution: "changed since its gate passed" };
}

/** Returns the failures that no later result has resolved. The results are in order and concern one tree. */
function unresolvedFailures(results: CheckResult[]): CheckResult[] {
  const resolves = (later: CheckResult, failure: CheckResult): boolean => {
    if (later.by === failure.by) return later.isFinished || later.gate !== undefined;
    if (!later.isFinished) return false;
    if (failure.gate) return later.gate === "passed" && later.gateCommand === failure.gateCommand;
    return failure.isWork ? later.isWork && !later.isFollowUp : later.verdict !== undefined;
  };
  return results.filter(
    (failure, index) =>
      !failure.isFinished && !results.slice(index + 1).some((later) => resolves(later, failure)),
  );
}

function resultsOf({ child }: RunChild, handoff: Handoff): CheckResult[] {
  const treeAfter = (outcome: Pick<PastOutcome, "revision">): string | undefined =>
    captureLeftBy(outcome, handoff.worktree)?.tree;
  const mayWrite = child === handoff.child || canWrite(child.plan);

  return child.outcomes.flatMap((past, index): CheckResult | [] => {
    const { outcome, askedAt, endedAt, wasGated } = past;
    const tree = treeAfter(past);
    const isFinished = outcome.state === "complete";
    const hasGateFailed = wasGated && outcome.state === "failed" && !outcome.partialReason;

    // A follow-up that was interrupted before it changed anything does not make finished work unfinished.
    const finished = child.outcomes.slice(0, index).filter((each) => each.outcome.state === "complete");
    if (!isFinished && !hasGateFailed && finished.some((each) => treeAfter(each) === tree)) return [];

    const gate = hasGateFailed ? "failed" : wasGated && isFinished ? "passed" : undefined;
    return {
      by: child.plan.key,
      tree,
      askedAt,
      endedAt,
      isFinished,
      isWork: mayWrite,
      isFollowUp: finished.length > 0,
      gate,
      gateCommand: child.plan.gate?.command,
      verdict: verdictOf(outcome),
    };
  });
}

/** Returns entries that attach a child's verdict to each other handoff whose patch the child's task names. */
export function outsideReviews({ run, child }: RunChild, outcome: ChildOutcome): [Run, Entry[]][] {
  const verdict = verdictOf(outcome);
  if (verdict === undefined) return [];

  const own = run.handoffOf(child)?.worktree;
  const review = { by: child.plan.key, verdict, askedAt: child.prompt.givenAt };
  return run.handoffs().flatMap((handoff): [Run, Entry[]][] => {
    const capture = handoff.worktree.captures.findLast(({ patchPath }) =>
      child.plan.task.includes(patchPath),
    );
    if (!capture || handoff.worktree === own) return [];

    const { key } = handoff.child.plan;
    return [[handoff.run, [{ type: "handoff.reviewed", key, ...review, tree: capture.tree }]]];
  });
}
