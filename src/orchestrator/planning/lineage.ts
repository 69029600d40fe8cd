import { randomUUID } from "node:crypto";
import type { ChildParams } from "../../api/params.ts";
import { LanesError } from "../../base/errors.ts";
import { oneLine } from "../../base/text.ts";
import { type Child, hasConversation } from "../domain/state.ts";
import type { Run, RunChild } from "../state/run.ts";
import type { Stage } from "../storage/schemas/plans.ts";
import { checkReach } from "./authority.ts";

// Finds the earlier children that a new child follows or continues.

const runIdLength = 12;

/** Returns an id that ends in the run's id, so that any child can be found from its id alone. */
export function newChildId(run: Run): string {
  return randomUUID().slice(0, -runIdLength) + run.id;
}

/** Finds a child in this run, or else in the run that its id names. */
export function childById(run: Run, id: string): RunChild | undefined {
  const home = id.slice(-runIdLength);
  const candidates =
    home.length === runIdLength && run.others.has(home) ? [run, run.others.get(home)] : [run];

  for (const each of candidates) {
    const child = [...each.state.children.values()].find(({ plan }) => plan.id === id);
    if (child) return { run: each, child };
  }
  return undefined;
}

/** Returns the stages before this one in its lane, the nearest first. */
export function earlierStages(run: Run, stage: Stage | undefined): Child[] {
  const previous = stage?.previous === undefined ? undefined : run.state.byScriptKey.get(stage.previous);
  return previous ? [previous, ...earlierStages(run, previous.plan.stage)] : [];
}

/** Returns the child whose conversation a `resume` continues. */
export function resumedChild(
  run: Run,
  key: string,
  resume: NonNullable<ChildParams["resume"]>,
  stage: Stage | undefined,
): RunChild {
  const refuse = (why: string): Error => new LanesError("cannot_resume", `Cannot launch "${key}": ${why}`);

  let found: RunChild | undefined;
  if (typeof resume === "object") {
    const home = run.others.find(resume.workflowRunId);
    found = { run: home, child: home.state.byScriptKey.get(resume.key) ?? home.child(resume.key) };
  } else {
    const [previous] = earlierStages(run, stage);
    found = previous ? { run, child: previous } : childById(run, resume);
  }
  if (!found)
    throw refuse(`no child has the runId "${oneLine(String(resume))}". Take it from a child's result.`);

  checkReach(run.parent, [found.run]);
  const { child } = found.run.origin(found.child.plan.key);
  if (child.phase.state !== "settled")
    throw refuse(`"${child.plan.key}" is still running. Await it, or steer it.`);
  if (!hasConversation(child))
    throw refuse(`"${child.plan.key}" never started, so it has nothing to continue.`);
  return found;
}

/** Adds a number to a key that a superseded child still has. A script cannot write such a key itself. */
export function unusedKey({ state }: Run, key: string): string {
  let unused = key;
  for (let number = 2; state.children.has(unused); number++) unused = `${key}~${number}`;
  return unused;
}
