import type { HandoffView } from "../../protocol/handoffs.ts";
import { canWrite } from "../children/command.ts";
import type { ChildOutcome, Entry } from "../store/entries.ts";
import { type Handoff, type Placed, type Run, workersIn } from "../store/runs.ts";
import { type PastOutcome, verdictOf } from "../store/state.ts";
import { captureLeftBy } from "../store/worktree-state.ts";

// What stands against a handoff. A gate's result or a verdict belongs to the exact tree that it judged.

/** How one prompt of a child that worked on a handoff, or reviewed it, came out. */
export interface Finding {
  by: string;
  /** It is absent if the worktree was never captured. */
  tree?: string;
  askedAt: number;
  endedAt: number;
  isFinished: boolean;
  /** It changed the files, or its job was to. A reviewer's does not. */
  isWork: boolean;
  gate?: "passed" | "failed";
  verdict?: string;
}

type Judgment = Pick<HandoffView, "objection" | "caution">;

export function judgmentOf(handoff: Handoff): Judgment {
  if (isSuperseded(handoff)) return { objection: "superseded" };

  const { worktree } = handoff;
  const reviews = worktree.reviews.map((review): Finding => ({ ...review, isFinished: true, isWork: false }));
  const findings = [...workersIn(handoff).flatMap((worker) => findingsOf(worker, handoff)), ...reviews];
  return judge(findings, worktree.captures.at(-1)?.tree);
}

/** The script started its children because of a failure, and no longer needs them. */
export function isSuperseded(handoff: Handoff): boolean {
  return workersIn(handoff).every(({ child }) => child.supersededAt !== undefined);
}

export function objectionTo(handoff: Handoff): string | undefined {
  return judgmentOf(handoff).objection;
}

export function judge(findings: Finding[], tree: string | undefined): Judgment {
  const inOrder = findings.toSorted((a, b) => a.endedAt - b.endedAt);
  // A rewind brings back an earlier tree, and with it what was found about that tree.
  const about = (some: Finding[]): { relevant: Finding[]; isCurrent: boolean } => {
    const current = some.filter((finding) => finding.tree === tree);
    const last = some.at(-1);
    return current.length > 0 || !last
      ? { relevant: current, isCurrent: true }
      : { relevant: some.filter((finding) => finding.tree === last.tree), isCurrent: false };
  };

  const gates = about(inOrder.filter(({ gate }) => gate));
  const hasGateFailed = gates.relevant.at(-1)?.gate === "failed";
  if (hasGateFailed && gates.isCurrent) return { objection: "gate failed" };

  const last = about(inOrder).relevant.at(-1);
  if (last && !last.isFinished && !last.gate)
    return { objection: last.isWork ? "unfinished" : `unfinished: ${last.by} did not finish` };

  // A review overrules those that had ended before it began, and not one that ran beside it.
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

function findingsOf({ child }: Placed, handoff: Handoff): Finding[] {
  const treeOf = (outcome: Pick<PastOutcome, "revision">): string | undefined =>
    captureLeftBy(outcome, handoff.worktree)?.tree;
  const mayWrite = child === handoff.child || canWrite(child.plan);

  return child.outcomes.flatMap((past, index): Finding | [] => {
    const { outcome, askedAt, endedAt, wasGated } = past;
    const tree = treeOf(past);
    const isFinished = outcome.state === "complete";
    const hasGateFailed = wasGated && outcome.state === "failed" && !outcome.cutShortBy;

    // A follow-up that was cut short before it changed anything takes nothing from the finished work.
    const hadFinished = child.outcomes
      .slice(0, index)
      .some((each) => each.outcome.state === "complete" && treeOf(each) === tree);
    if (!isFinished && !hasGateFailed && hadFinished) return [];

    const gate = hasGateFailed ? "failed" : wasGated && isFinished ? "passed" : undefined;
    return {
      by: child.plan.key,
      tree,
      askedAt,
      endedAt,
      isFinished,
      isWork: mayWrite,
      gate,
      verdict: verdictOf(outcome),
    };
  });
}

/** A verdict of a child whose task names the patch of a handoff is a verdict on the tree of that patch. */
export function outsideReviews({ run, child }: Placed, outcome: ChildOutcome): [Run, Entry[]][] {
  const verdict = verdictOf(outcome);
  if (verdict === undefined) return [];

  const own = run.handoffOf(child)?.worktree;
  const review = { by: child.plan.key, verdict, askedAt: child.brief.givenAt };
  return [...run.state.handoffs.values()].flatMap((holder): [Run, Entry[]][] => {
    const handoff = run.handoffOf(holder);
    const capture = handoff?.worktree.captures.findLast(({ patchPath }) =>
      child.plan.task.includes(patchPath),
    );
    if (!handoff || !capture || handoff.worktree === own) return [];
    return [
      [
        handoff.run,
        [{ type: "handoff.reviewed", key: handoff.child.plan.key, ...review, tree: capture.tree }],
      ],
    ];
  });
}
