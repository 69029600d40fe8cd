import { delegationTools } from "../../api/child-tools.ts";
import type { PauseCause } from "../../api/runs.ts";
import { toolsOf } from "../domain/child-abilities.ts";
import { openQuestions } from "../domain/state.ts";
import type { Run, RunChild } from "../state/run.ts";

const answer = "Nobody can answer, because this run is unattended. Decide yourself and say what you assumed.";
/** These pauses do not need the user. A provider or the delegating model ends them. */
const selfEnding: PauseCause[] = ["provider", "nested", "question", "interrupted"];

/** Answers the child's questions, or fails the run if the child waits for the user in any other way. */
export function resolveUnattendedWaits({ run, child }: RunChild): void {
  if (!run.root.state.spec.isUnattended) return;
  const { phase, plan } = child;

  const parentCanReply = run.parent && toolsOf(run.parent.child.plan)?.includes(delegationTools.replies);
  for (const { id } of parentCanReply ? [] : openQuestions(child))
    run.record({ type: "child.answered", key: plan.key, id, text: answer, by: "nobody" });

  if (phase.state === "paused" && !selfEnding.includes(phase.pause.cause))
    failIfUnattended(run, `"${plan.key}" was paused. ${phase.pause.message}`, child);
}

export function failIfUnattended(run: Run, cause: string, child?: RunChild["child"]): void {
  const { root } = run;
  if (!root.state.spec.isUnattended || child?.stop) return;

  const message = `The run is unattended, and it needed the user: ${cause}`;
  if (!root.state.ending)
    root.record({
      type: "run.ending",
      ending: { state: "failed", problem: { code: "needs_user", message } },
    });
  // A follow-up may be paused after its run has ended.
  else if (child && run === root)
    run.record({ type: "child.stopping", key: child.plan.key, reason: message, isFailure: true });
}
