import type { Lead } from "../../protocol/params.ts";
import { questionsIn, questionsOf, questionText } from "../../protocol/questions.ts";
import { type ChildView, hasEnded, type RunView, sumUsage } from "../../protocol/runs.ts";
import {
  childTitle,
  describeChild,
  describeHandoff,
  describeRun,
  describeUsage,
  failedChildren,
  joinFacts,
} from "../../protocol/wording.ts";
import { handoffTraits } from "../handoffs/rows.ts";
import type { Icon, Row } from "../live-tree.ts";
import { lines, stateIcons, warningIcon } from "../looks.ts";
import type { OpenProject } from "../projects/open-project.ts";
import type { Projects } from "../projects/projects.ts";
import { targetOf } from "../target.ts";

/** What the rows of one project are drawn from. */
interface Scene {
  project: OpenProject;
  /** Nested runs, oldest first, by the id of their parent's row. */
  nested: Map<string, RunView[]>;
  namesProject: boolean;
  now: number;
}

const questionIcon: Icon = ["question", "testing.iconQueued"];

function childId(run: string | undefined, key: string | undefined): string {
  return `${run}/${key}`;
}

/** What needs the person comes first, then what is at work. */
function urgencyOf(run: RunView, scene: Scene): number {
  const needsPerson =
    run.state === "paused" || run.children.some((child) => child.pause ?? child.needsAttention);
  const nested = run.children.flatMap(({ key }) => scene.nested.get(childId(run.id, key)) ?? []);
  return Math.min(
    needsPerson ? 0 : Number(hasEnded(run.state)) + 1,
    ...nested.map((each) => urgencyOf(each, scene)),
  );
}

/** The Runs tree. A lead stands where the most urgent of its runs would, and equals stand by age. */
export function runRows({ all }: Projects, now: number): Row[] {
  const roots = all.flatMap((project) => {
    const { runs } = project;
    const nested = Map.groupBy(runs.toReversed(), ({ parent }) => childId(parent?.run, parent?.key));
    const scene = { project, nested, namesProject: all.length > 1, now };
    return runs
      .filter(({ parent }) => !parent)
      .map((run) => ({ scene, run, urgency: urgencyOf(run, scene) }));
  });
  roots.sort((a, b) => a.urgency - b.urgency || b.run.startedAt - a.run.startedAt);

  const rows = [...Map.groupBy(roots, ({ run }) => run.lead?.id ?? run.id).values()].map((group) => {
    const [{ scene, run }] = group as [(typeof roots)[number]];
    return run.lead
      ? leadRow(
          scene,
          run.lead,
          group.map((each) => each.run),
        )
      : runRow(scene, run);
  });

  const older: Row = {
    id: "older",
    label: "Show older runs",
    icon: ["history"],
    command: "piLanes.showOlderRuns",
  };
  return all.some(({ hasOlderRuns }) => hasOlderRuns) ? [...rows, older] : rows;
}

function leadRow(scene: Scene, { id, title }: Lead, runs: RunView[]): Row {
  const { project, namesProject } = scene;
  const usage = describeUsage(sumUsage(runs.map((run) => run.usage)));

  return {
    ...targetOf({ project, run: runs[0] as RunView }),
    id: `lead:${id}`,
    label: title,
    description: joinFacts(namesProject && project.name, "lead", ...usage),
    tooltip: `Lead: ${title}`,
    icon: ["comment-discussion"],
    traits: ["lead"],
    isExpanded: runs.some(({ state }) => !hasEnded(state)),
    children: runs.map((run) => runRow({ ...scene, namesProject: false }, run)),
  };
}

function runRow(scene: Scene, run: RunView): Row {
  const { project, namesProject, now } = scene;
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
    description: joinFacts(namesProject && !run.parent && project.name, facts),
    tooltip: lines(
      `${run.name}: ${facts}`,
      `Run ${run.id}, started ${new Date(run.startedAt).toLocaleString()}`,
    ),
    icon: run.state === "complete" && failedChildren(run).length > 0 ? warningIcon : stateIcons[run.state],
    traits: [
      "run",
      isLive ? "stoppable" : "retryable",
      run.state === "paused" && questionsIn(run).length === 0 && "resumable",
    ],
    isExpanded: isLive,
    children: [...remarkRows, ...laneAndChildRows(scene, run)],
  };
}

/** Stages stand under their lane, which takes the state of its latest. */
function laneAndChildRows(scene: Scene, run: RunView): Row[] {
  const { project } = scene;
  const groups = Map.groupBy(run.children, (child) => child.stageOf ?? child);

  return [...groups].map(([lane, stages]): Row => {
    if (typeof lane !== "string") return childRow(scene, run, lane);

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
      children: stages.map((child) => childRow(scene, run, child)),
    };
  });
}

function childRow(scene: Scene, run: RunView, child: ChildView): Row {
  const { project, now } = scene;
  const { state, stageOf, lane } = child;
  const handoff = stageOf ? undefined : child.handoff;
  const facts = describeChild(child, now);
  const restores = child.restores.map(
    ({ at, reason }) => `Restored at ${new Date(at).toLocaleTimeString()}: ${reason}.`,
  );

  const id = childId(run.id, child.key);
  const target = targetOf({ project, run, child });
  const questions = questionsOf(child).map(
    (question): Row => ({
      ...target,
      id: question.id,
      question: question.id,
      label: question.message,
      tooltip: `Question: ${questionText(question)}`,
      icon: ["comment"],
      traits: ["answerable"],
      command: "piLanes.runs.answer",
    }),
  );
  const asks = questions.length > 0;
  const below = [...questions, ...(scene.nested.get(id) ?? []).map((nested) => runRow(scene, nested))];
  const update = child.messages.findLast(({ reason }) => reason === "progress_update");

  return {
    ...target,
    id,
    label: stageOf && !child.label ? child.key.slice(stageOf.length + 1) : childTitle(child),
    description: joinFacts(state === "paused" && !asks && "paused", facts),
    tooltip: lines(
      `${childTitle(child)}: ${state}`,
      // Without the clock, or the hover would close every second.
      hasEnded(state) ? facts : joinFacts(child.agent, child.model),
      ...[child.pause?.message, child.error, update && `It last said: ${update.message}`, ...restores],
      lane && joinFacts(lane.mode, lane.sourceRef, lane.claims?.join(", ")),
      handoff && `Handoff: ${describeHandoff(handoff)}`,
    ),
    icon: asks ? questionIcon : child.needsAttention ? warningIcon : stateIcons[state],
    traits: [
      "child",
      asks && "answerable",
      child.pid !== undefined && "attachable",
      !hasEnded(state) && !child.gate && "steerable",
      (!hasEnded(state) || child.pid !== undefined) && "stoppable",
      (state === "paused" || state === "failed" || state === "stopped") && !asks && "resumable",
      state === "complete" && "continuable",
      ...((handoff && handoffTraits(handoff)) ?? []),
    ],
    command: "piLanes.runs.open",
    isExpanded: true,
    children: below.length > 0 ? below : undefined,
  };
}
