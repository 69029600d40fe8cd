import { stat } from "node:fs/promises";
import { ifMissing, LanesError } from "../../protocol/errors.ts";
import type { Entry } from "../store/entries.ts";
import type { Run } from "../store/runs.ts";
import { type Child, openAttempt } from "../store/state.ts";
import { readEnding } from "./transcript.ts";

// What a person can do to a run. Each is only an entry in the journal; the supervisors carry it out.

function stopping(children: Child[]): Entry[] {
  return children
    .filter((child) => !child.stopReason && (child.phase.state !== "settled" || openAttempt(child)))
    .map((child) => ({ type: "child.stopping", key: child.plan.key, reason: "Stopped at your request." }));
}

/** Stopping what has already ended does nothing. */
export function stop(run: Run, key: string | undefined): void {
  const children = key === undefined ? [...run.state.children.values()] : [run.child(key)];
  const ending: Entry[] =
    key === undefined && !run.state.ending ? [{ type: "run.ending", ending: { state: "stopped" } }] : [];

  const entries = [...ending, ...stopping(children)];
  if (entries.length > 0) run.record(...entries);
}

/** Without a key, lets a paused run go on. With one, continues that child's conversation. */
export async function resume(run: Run, key: string | undefined, message: string | undefined): Promise<void> {
  const paused = [...run.state.unsettled].filter(({ phase }) => phase.state === "paused");
  const children = key === undefined ? paused : [run.child(key)];

  if (children.length === 0) {
    throw new LanesError(
      "refused",
      `Nothing in run ${run.id} is paused. Name a child to continue it, or retry the run.`,
    );
  }
  if (run.state.ending && !run.state.ended) {
    throw new LanesError("refused", `Run ${run.id} is ending. Resume its child once it has ended.`);
  }

  for (const child of children) await resumeChild(run, child, message);
  if (run.state.isStale) run.record({ type: "run.released" });
}

async function resumeChild(run: Run, child: Child, message: string | undefined): Promise<void> {
  const { phase, plan, brief, version } = child;
  const { key } = plan;
  const refuse = (why: string): LanesError => new LanesError("refused", `Cannot resume "${key}": ${why}`);

  if (phase.state === "pending" || phase.state === "running") throw refuse("it is already at work.");
  if (phase.state === "settled" && phase.outcome.state === "complete" && !message) {
    throw refuse("it has finished. Give it a message that says what else to do.");
  }

  // These wait for a window, an environment or the run's release, and then go on as they were.
  const cause = phase.state === "paused" ? phase.pause.cause : undefined;
  if (cause === "backend" && phase.state === "paused") throw refuse(phase.pause.message);
  if ((cause === "stale" || cause === "environment") && !message) return;

  const session = run.layout.session(plan);
  const offset = (await stat(session).catch(ifMissing))?.size ?? 0;
  const neverAsked = (await readEnding(session, brief.offset)).type === "unasked";
  if (child.version !== version) return resumeChild(run, child, message);

  const text = neverAsked ? [brief.text, message].filter(Boolean).join("\n\n") : (message ?? goOn);
  const needsNewProcess = openAttempt(child) && (cause === "silent" || child.stopReason);
  const ended: Entry[] = needsNewProcess ? [{ type: "attempt.ended", key }] : [];
  run.record(...ended, { type: "child.briefed", key, text, offset });
}

const goOn =
  "You were interrupted. Check the current state before you repeat anything that changes it, then continue your task.";
