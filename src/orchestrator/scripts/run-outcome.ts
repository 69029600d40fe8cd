import type { Problem } from "../../base/errors.ts";
import { nameSome, oneLine } from "../../base/text.ts";
import {
  type Child,
  currentChildren,
  hasReceivedFailure,
  outcomeOf,
  type RunState,
  verdictOf,
} from "../domain/state.ts";
import type { ScriptEnd } from "../ports/script-engine.ts";
import type { RunEnding } from "../storage/schemas/entries.ts";

// A script that returns has not always succeeded. Its result is kept in both cases.

export function endingOfReturn(
  state: RunState,
  { result, failure }: ScriptEnd & { state: "complete" },
): RunEnding {
  const problem: Problem | undefined =
    failure === undefined ? problemOf(state) : { code: "goal_missed", message: failure };
  return problem ? { state: "failed", problem, result } : { state: "complete", result };
}

function problemOf(state: RunState): Problem | undefined {
  const children = currentChildren(state);
  const errors = children.flatMap((child) => {
    const outcome = outcomeOf(child);
    return outcome && outcome.state !== "complete" && !child.success
      ? `${child.plan.key}: ${oneLine(outcome.error, 400)}`
      : [];
  });
  if (children.length > 0 && errors.length === children.length)
    return { code: "child_failed", message: `No child succeeded. ${errors[0]}` };

  const blocked = blockedLanes(state, children);
  if (blocked.length === 0) return undefined;
  const subject = blocked.length === 1 ? "A lane is" : `${blocked.length} lanes are`;
  return {
    code: "lane_blocked",
    message: `${subject} blocked: ${nameSome(blocked)}. Resume a child that failed or was stopped. After a review, resume the builder with a message that says what to fix, and then retry the run.`,
  };
}

/** Returns the blocked lanes. A lane is no longer blocked once a later child has continued its work and succeeded. */
function blockedLanes(state: RunState, children: Child[]): string[] {
  const refused = new Set([...state.replies.values()].map(({ lane }) => lane));
  const lanes = Map.groupBy(children, ({ plan }) => plan.stage?.lane);

  return [...lanes].flatMap(([lane, stages]) => {
    const last = stages.at(-1) as Child;
    if (lane === undefined || !(refused.has(lane) || isBlocking(last) || hasReceivedFailure(state, last)))
      return [];

    const keys = new Set(stages.map(({ plan }) => plan.key));
    const sequels = children
      .slice(children.indexOf(last) + 1)
      .filter(({ plan }) => keys.has(plan.continues?.key ?? "") && !plan.stage && keys.add(plan.key));
    const sequel = sequels.at(-1);
    return sequel && outcomeOf(sequel) && !isBlocking(sequel) ? [] : `${lane} (at ${last.plan.key})`;
  });
}

function isBlocking(child: Child): boolean {
  const outcome = child.success ?? outcomeOf(child);
  return outcome !== undefined && (outcome.state !== "complete" || verdictOf(outcome) === "blocked");
}
