import { questionsIn } from "../api/questions.ts";
import { type ChildView, hasEnded, type RunView } from "../api/runs.ts";
import { failedChildren, stoppedChildren } from "../format/runs.ts";

// These functions decide which actions are offered, so that the tree, the board and the palette agree.

export function isPausable(subject: RunView | ChildView): boolean {
  if ("children" in subject)
    return subject.state === "running" && !subject.isUnattended && subject.children.some(isPausable);
  return (subject.state === "running" || subject.state === "pending") && !subject.isPausing;
}

/** Returns whether the run is paused, or has ended with work that can continue. */
export function isResumable(run: RunView): boolean {
  const { state, children } = run;
  if (!hasEnded(state))
    return (
      children.some(({ pause, isPausing }) => isPausing || (pause && pause.cause !== "question")) ||
      (state === "paused" && questionsIn(run).length === 0)
    );
  const hasStopped = children.some((child) => child.state === "stopped" && !child.isSuperseded);
  return (
    state === "stopped" ||
    (state === "failed" && hasStopped) ||
    failedChildren(run).length + stoppedChildren(run).length > 0
  );
}

export function isAtLimit(run: RunView): boolean {
  return run.reachedLimit !== undefined && isResumable(run);
}
