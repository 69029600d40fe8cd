import { messageOf } from "../../base/errors.ts";
import { oneLine } from "../../base/text.ts";
import { hostLogFile } from "../../platform/project.ts";
import { stop } from "../children/intervention.ts";
import { endAttempts } from "../children/launch.ts";
import { type Child, currentAttempt, isCleanedUp } from "../domain/state.ts";
import { timeoutSignal } from "../ports/clock.ts";
import { addressOf, type Run } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import { usageOf } from "../state/spending.ts";
import type { Entry } from "../storage/schemas/entries.ts";

// Ends a run after a bug in our own code has stopped one of its steps.

/** How long the unaffected children get to stop in the usual way, which captures their work. */
const othersStopWithinMs = 10_000;

export function describeBug({ project }: Services, error: unknown): string {
  return `Pi Lanes hit an internal error: ${oneLine(messageOf(error), 300)}. Please report it, with the details from ${hostLogFile(project.store)}.`;
}

/** Records that the run has failed. Its children are then stopped in the usual way. */
export function failRun(run: Run, bug: string): void {
  const message = `${bug} Retry the run to continue. The children that have finished are reused.`;
  if (run.state.ending) run.note(bug);
  else
    run.record({ type: "run.ending", ending: { state: "failed", problem: { code: "internal", message } } });
}

/** Ends a run without its supervisors, when the bug also breaks the usual way to stop. Removes no files. */
export async function forceRunToEnd(services: Services, run: Run, bug: string): Promise<void> {
  const { closing } = services;
  const { state } = run;
  if (state.ending?.state !== "failed" || state.ending.problem.code !== "internal") run.note(bug);
  for (const nested of run.nested()) stop(nested, undefined);

  // Each step that the bug has stopped has a blocking error. After the timeout, the run is ended anyway.
  const timeout = AbortSignal.any([closing, timeoutSignal(services.clock, othersStopWithinMs)]);
  await run
    .until(() => state.unsettled.size <= run.blockingErrors.size, timeout)
    .catch(() => closing.throwIfAborted());

  const remaining = (): Child[] => [...state.children.values()].filter((child) => !isCleanedUp(child));
  await Promise.all(remaining().map((child) => endAttempts({ services, run, child }, child.attempts)));

  const ended: Entry[] = state.ended ? [] : [{ type: "run.ended" }];
  run.recordAll(...remaining().flatMap((child) => lastEntriesOf(run, child, bug)), [run, ended]);
}

function lastEntriesOf(run: Run, child: Child, bug: string): [Run, Entry[]][] {
  const { key } = child.plan;
  const isUnfinished = child.phase.state !== "settled";
  const own: Entry[] = [];
  if (currentAttempt(child)) own.push({ type: "attempt.ended", key });
  if (isUnfinished) {
    own.push({
      type: "child.settled",
      key,
      outcome: { state: "failed", error: bug },
      usage: usageOf(run, child),
    });
  }
  own.push({ type: "child.cleanedUp", key });

  const handoff = run.handoffOf(child);
  if (!handoff) return [[run, own]];

  const owner = handoff.child.plan.key;
  const aboutWorktree: Entry[] = [];
  const holder = addressOf({ run, child });
  if (handoff.child !== child)
    aboutWorktree.push({ type: "worktree.leased", key: owner, holder, state: "gone" });
  if (isUnfinished && handoff.worktree.phase.state === "ready") {
    const reason = `An internal error prevented the capture. Nothing was removed from ${handoff.worktree.path}.`;
    aboutWorktree.push({ type: "handoff.failed", key: owner, reason });
  }
  return [
    [handoff.run, aboutWorktree],
    [run, own],
  ];
}
