import { LanesError } from "../../base/errors.ts";
import { type Child, currentAttempt, isSettled } from "../domain/state.ts";
import type { Run, RunChild } from "../state/run.ts";
import type { Entry } from "../storage/schemas/entries.ts";

// Stops, interrupts or pauses a run for a user or a lead. These functions only record entries, and the supervisors act.

function stopEntries(children: Child[]): Entry[] {
  return children
    .filter((child) => !child.stop && (child.phase.state !== "settled" || currentAttempt(child)))
    .map((child) => ({ type: "child.stopping", key: child.plan.key, reason: "Stopped at your request." }));
}

/** Stops a child or a whole run, and the runs nested in it. Does nothing to a child or run that has already ended. */
export function stop(run: Run, key: string | undefined, withParent?: true): void {
  const children = key === undefined ? [...run.state.children.values()] : [run.child(key)];
  const ending: Entry[] =
    key === undefined && !run.state.ending
      ? [{ type: "run.ending", ending: { state: "stopped", withParent } }]
      : [];

  const entries = [...ending, ...stopEntries(children)];
  if (entries.length > 0) run.record(...entries);
  for (const nested of run.nested(children)) stop(nested, undefined, true);
}

/** Stops the runs that a child has started, and resolves once they have settled. */
export async function stopNested({ run, child }: RunChild, signal: AbortSignal): Promise<void> {
  const own = run.nested([child]).filter(({ state }) => !isSettled(state));
  for (const nested of own) stop(nested, undefined, true);
  await run.until(() => own.every(({ state }) => isSettled(state)), signal);
}

/** Interrupts one child, or every running child, and their nested runs. Returns the keys of the interrupted children. */
export function interrupt(run: Run, key: string | undefined): string[] {
  const pause = { cause: "interrupted", message: "It was interrupted. Resume it, or stop it." } as const;
  const children = key === undefined ? [...run.state.unsettled] : [run.child(key)];
  const keys = children
    .filter((child) => child.phase.state === "running" && currentAttempt(child) && !child.prompt.gated)
    .map(({ plan }) => plan.key);

  run.record(
    ...keys.flatMap((key): Entry[] => [
      { type: "attempt.ended", key },
      { type: "child.paused", key, pause },
    ]),
  );
  for (const nested of run.nested(children)) interrupt(nested, undefined);
  return keys;
}

/** Pauses a child, or a whole run, before its next request. A second pause has no further effect. */
export function pause(run: Run, key: string | undefined): void {
  const child = key === undefined ? undefined : run.child(key);
  const subject = child ? `"${key}"` : `Run ${run.id}`;
  if (child ? child.phase.state === "settled" : isSettled(run.state))
    throw new LanesError("already_ended", `${subject} has ended, so there is nothing to pause.`);
  if (run.root.state.spec.isUnattended)
    throw new LanesError(
      "unattended",
      `${subject} is unattended, so it never waits for you. Stop it, and resume it later.`,
    );

  const paused = { cause: "user", message: "You paused it. Resume it to continue." } as const;
  if ((child ?? run.state).pauseRequest?.cause === "user") return;
  run.record(
    child
      ? { type: "child.pauseRequested", key: child.plan.key, pause: paused }
      : { type: "run.paused", pause: paused },
  );
}

/** Returns the entries that release every stale run in the family. Any action by the user on one of these runs counts for all of them. */
export function releasesOfStale(run: Run): [Run, Entry[]][] {
  return run.root.family().map((each) => [each, each.state.isStale ? [{ type: "run.released" }] : []]);
}
