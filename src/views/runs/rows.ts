import { type ChildView, hasEnded, type RunView } from "../../protocol/runs.ts";
import {
  childTitle,
  describeChild,
  describeHandoff,
  describeRun,
  failedChildren,
  joinFacts,
} from "../../protocol/wording.ts";
import { handoffTraits } from "../handoffs/rows.ts";
import type { Row } from "../live-tree.ts";
import { lines, stateIcons, warningIcon } from "../looks.ts";
import type { OpenProject } from "../projects/open-project.ts";
import type { Projects } from "../projects/projects.ts";
import { targetOf } from "../target.ts";

/** The Runs tree. What needs the person comes first, then what is at work, then the rest by age. */
export function runRows({ all }: Projects, now: number): Row[] {
  const urgency = ({ state, children }: RunView): number =>
    children.some((child) => child.state === "paused") || state === "paused"
      ? 0
      : Number(hasEnded(state)) + 1;

  const rows = all
    .flatMap((project) => project.runs.map((run) => ({ project, run })))
    .sort((a, b) => urgency(a.run) - urgency(b.run) || b.run.startedAt - a.run.startedAt)
    .map(({ project, run }) => runRow(project, run, all.length > 1, now));

  const older: Row = {
    id: "older",
    label: "Show older runs",
    icon: ["history"],
    command: "piLanes.showOlderRuns",
  };
  return all.some(({ hasOlderRuns }) => hasOlderRuns) ? [...rows, older] : rows;
}

function runRow(project: OpenProject, run: RunView, namesProject: boolean, now: number): Row {
  const isLive = !hasEnded(run.state);
  // Its children show the time. A row with a clock would refresh them all every second.
  const facts = describeRun(isLive ? { ...run, startedAt: undefined } : run, now);

  const remarks = [...(run.error ? [run.error] : []), ...run.notices];
  const remarkRows = remarks.map((text, index): Row => {
    const icon = text === run.error ? stateIcons.failed : warningIcon;
    return { id: `${run.id}#${index}`, label: text, tooltip: text, icon };
  });

  return {
    ...targetOf({ project, run }),
    id: run.id,
    label: run.name,
    description: joinFacts(namesProject && project.name, facts),
    tooltip: lines(
      `${run.name}: ${facts}`,
      `Run ${run.id}, started ${new Date(run.startedAt).toLocaleString()}`,
    ),
    icon: run.state === "complete" && failedChildren(run).length > 0 ? warningIcon : stateIcons[run.state],
    traits: [isLive ? "stoppable" : "retryable", run.state === "paused" && "resumable"],
    isExpanded: isLive,
    children: [...remarkRows, ...laneAndChildRows(project, run, now)],
  };
}

/** Stages stand under their lane, which takes the state of its latest. */
function laneAndChildRows(project: OpenProject, run: RunView, now: number): Row[] {
  const groups = Map.groupBy(run.children, (child) => child.stageOf ?? child);

  return [...groups].map(([lane, stages]): Row => {
    if (typeof lane !== "string") return childRow(project, run, lane, now);

    const { state, verdict } = stages.at(-1) as ChildView;
    const isBlocked = state === "failed" || state === "stopped" || verdict === "blocked";
    const holder = stages.find(({ handoff }) => handoff);
    return {
      ...(holder && targetOf({ project, run, child: holder })),
      id: `${run.id}:${lane}`,
      label: lane,
      description: joinFacts(isBlocked && "blocked", holder?.handoff && describeHandoff(holder.handoff)),
      tooltip: `Lane ${lane}: ${isBlocked ? "blocked" : state}`,
      icon: isBlocked ? warningIcon : stateIcons[state],
      traits: holder?.handoff && handoffTraits(holder.handoff),
      isExpanded: true,
      children: stages.map((child) => childRow(project, run, child, now)),
    };
  });
}

function childRow(project: OpenProject, run: RunView, child: ChildView, now: number): Row {
  const { state, stageOf, lane } = child;
  const handoff = stageOf ? undefined : child.handoff;
  const facts = describeChild(child, now);
  const restores = child.restores.map(
    ({ at, reason }) => `Restored at ${new Date(at).toLocaleTimeString()}: ${reason}.`,
  );

  return {
    ...targetOf({ project, run, child }),
    id: `${run.id}/${child.key}`,
    label: stageOf && !child.label ? child.key.slice(stageOf.length + 1) : childTitle(child),
    description: joinFacts(state === "paused" && "paused", facts),
    tooltip: lines(
      `${childTitle(child)}: ${state}`,
      // Without the clock, or the hover would close every second.
      hasEnded(state) ? facts : joinFacts(child.agent, child.model),
      ...[child.pause?.message, child.error, ...restores],
      lane && joinFacts(lane.mode, lane.sourceRef, lane.claims?.join(", ")),
      handoff && `Handoff: ${describeHandoff(handoff)}`,
    ),
    icon: stateIcons[state],
    traits: [
      child.pid !== undefined && "attachable",
      !hasEnded(state) && !child.gate && "steerable",
      (!hasEnded(state) || child.pid !== undefined) && "stoppable",
      (state === "paused" || state === "failed" || state === "stopped") && "resumable",
      state === "complete" && "continuable",
      ...((handoff && handoffTraits(handoff)) ?? []),
    ],
    command: "piLanes.runs.open",
  };
}
