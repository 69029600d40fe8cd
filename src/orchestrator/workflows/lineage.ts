import { randomUUID } from "node:crypto";
import { LanesError } from "../../protocol/errors.ts";
import type { ChildParams } from "../../protocol/params.ts";
import { oneLine } from "../../protocol/wording.ts";
import type { Stage } from "../store/plans.ts";
import type { Placed, Run } from "../store/runs.ts";
import type { Child } from "../store/state.ts";
import { checkReach } from "./authority.ts";

// Which earlier children a new one follows on from.

const runIdLength = 12;

/** It ends in its run's id, so that any child can be found by it. */
export function newChildId(run: Run): string {
  return randomUUID().slice(0, -runIdLength) + run.id;
}

/** As this run knows it, if it does. */
export function childById(run: Run, id: string): Placed | undefined {
  const home = id.slice(-runIdLength);
  const candidates = home.length === runIdLength && run.runs.has(home) ? [run, run.runs.get(home)] : [run];

  for (const each of candidates) {
    const child = [...each.state.children.values()].find(({ plan }) => plan.id === id);
    if (child) return { run: each, child };
  }
  return undefined;
}

/** The stages before this one in its lane, the nearest first. */
export function earlierStages(run: Run, stage: Stage | undefined): Child[] {
  const previous = stage?.previous === undefined ? undefined : run.child(stage.previous);
  return previous ? [previous, ...earlierStages(run, previous.plan.stage)] : [];
}

/** The child whose conversation a `resume` continues. */
export function resumedChild(
  run: Run,
  key: string,
  resume: NonNullable<ChildParams["resume"]>,
  stage: Stage | undefined,
): Placed {
  const refuse = (cause: string): LanesError => new LanesError("refused", `Cannot launch "${key}": ${cause}`);

  let found: Placed | undefined;
  if (typeof resume === "object") {
    const home = run.runs.find(resume.workflowRunId);
    found = { run: home, child: home.child(resume.key) };
  } else {
    found = stage?.previous ? { run, child: run.child(stage.previous) } : childById(run, resume);
  }
  if (!found)
    throw refuse(`no child has the runId "${oneLine(String(resume))}". Take it from a child's result.`);

  checkReach(run.parent, [found.run]);
  const { child } = found.run.origin(found.child.plan.key);
  if (child.phase.state !== "settled")
    throw refuse(`"${child.plan.key}" is still at work. Await it, or steer it.`);
  if (child.attempts.length === 0)
    throw refuse(`"${child.plan.key}" never started, so it has nothing to continue.`);
  return found;
}
