import { type HandoffStatus, isHiddenHandoff } from "../../api/handoffs.ts";
import { LanesError } from "../../base/errors.ts";
import { currentChildren, scriptKeyOf } from "../domain/state.ts";
import { handoffStatus, isRunning } from "../domain/worktree-state.ts";
import { isSuperseded } from "../state/handoff-marks.ts";
import type { Handoff, Run } from "../state/run.ts";
import type { Entry } from "../storage/schemas/entries.ts";
import { checkIsNotExpired, handoffName } from "./review.ts";

/** Discards all the handoffs, or none if one is still running. The supervisors then remove the worktrees. */
export function discard(handoffs: Handoff[]): void {
  const busy = handoffs.find(({ child, worktree }) => isRunning(child, worktree));
  if (busy) throw new LanesError("still_running", `"${handoffName(busy)}" is still running. Stop it first.`);

  const remaining = handoffs.filter((handoff) => !isDiscarded(handoff));
  decide("handoff.discarded", remaining);
}

export function bringBack(handoffs: Handoff[]): void {
  for (const handoff of handoffs) checkIsNotExpired(handoff);
  decide("handoff.broughtBack", handoffs.filter(isDiscarded));
}

const statusOf = ({ child, worktree }: Handoff): HandoffStatus => handoffStatus(child, worktree);
const isDiscarded = (handoff: Handoff): boolean => isHiddenHandoff(statusOf(handoff));

/** Supersedes the handoffs that an ending run's children have replaced, and brings back those that the run uses. */
export function supersedeHandoffs(run: Run): void {
  const children = currentChildren(run.state);
  const used = children.flatMap((child) => run.handoffOf(child) ?? []);

  const predecessors = children
    .filter((child) => (child.success ?? child.plan.reused) && run.handoffOf(child))
    .flatMap((child) =>
      run.ancestors().flatMap((earlier) => {
        const old = earlier.state.byScriptKey.get(scriptKeyOf(child));
        return (old && earlier.handoffOf(old)) ?? [];
      }),
    );
  const dropped = run.handoffs().filter(isSuperseded);

  // If the user has begun to apply a handoff, it stays so that they can finish.
  const replaced = [...predecessors, ...dropped].filter(
    (old) =>
      statusOf(old) === "ready" &&
      old.worktree.applications.length === 0 &&
      !used.some(({ worktree }) => worktree === old.worktree),
  );
  const neededAgain = used.filter((handoff) => statusOf(handoff) === "superseded");
  decide("handoff.discarded", replaced, { isSuperseded: true });
  decide("handoff.broughtBack", neededAgain);
}

function decide(
  type: "handoff.discarded" | "handoff.broughtBack",
  all: Handoff[],
  more?: { isSuperseded: true },
): void {
  const handoffs = [...new Map(all.map((handoff) => [handoff.worktree, handoff])).values()];
  const batches = handoffs.map(({ run, child }): [Run, Entry[]] => [
    run,
    [{ type, key: child.plan.key, ...more }],
  ]);
  handoffs[0]?.run.recordAll(...batches);
}
