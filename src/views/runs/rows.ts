import type { LeadView } from "../../api/leads.ts";
import type { Lead } from "../../api/params.ts";
import { questionsOf, questionText } from "../../api/questions.ts";
import { type ChildView, hasEnded, type RunView, sumUsage } from "../../api/runs.ts";
import { joinFacts, lines } from "../../base/text.ts";
import {
  childNodeId,
  depthOf,
  type LabelNode,
  type Labels,
  labelsOf,
  leadNodeId,
  parentNodeId,
} from "../../format/labels.ts";
import { describeLead } from "../../format/leads.ts";
import {
  childTitle,
  describeChild,
  describeHandoff,
  describeRestore,
  describeRun,
  describeUsage,
  explainWait,
  isCompleteWithGaps,
} from "../../format/runs.ts";
import { handoffTraits } from "../handoffs/rows.ts";
import type { Icon, Row } from "../live-tree.ts";
import { stateIcons, warningIcon } from "../looks.ts";
import { isAtLimit, isPausable, isResumable } from "../offers.ts";
import type { OpenProject } from "../projects/open-project.ts";
import type { Projects } from "../projects/projects.ts";
import { targetOf } from "../target.ts";

/** What the rows of one project are drawn from. */
interface LabelSources {
  project: OpenProject;
  /** Runs, oldest first, by the id of the bearer that their children stand under. */
  nested: Map<string, RunView[]>;
  nodes: Map<string, LabelNode>;
  namesProject: boolean;
  now: number;
}

const waitingIcon: Icon = ["watch", "testing.iconQueued"];
const questionIcon: Icon = ["question", "testing.iconQueued"];

function tokensFor({ nodes }: LabelSources, id: string): Labels {
  return (nodes.get(id) as LabelNode).tokens;
}

/** What needs the person comes first, then what is at work. */
function urgencyOf(run: RunView, scene: LabelSources): number {
  const needsUser =
    run.state === "paused" || run.children.some((child) => child.pause ?? child.needsAttention);
  const nested = run.children.flatMap(({ key }) => scene.nested.get(childNodeId(run.id, key)) ?? []);
  return Math.min(
    needsUser ? 0 : Number(hasEnded(run.state)) + 1,
    ...nested.map((each) => urgencyOf(each, scene)),
  );
}

/** The Runs tree. A lead stands where the most urgent of its runs would, and equals stand by their tokens, newest first. */
export function runRows({ all }: Projects, now: number): Row[] {
  const roots = all.flatMap((project) => {
    const { runs, leads } = project;
    const nested = Map.groupBy(runs.toReversed(), parentNodeId);
    const scene = { project, nested, nodes: labelsOf({ runs, leads }), namesProject: all.length > 1, now };

    return [...scene.nodes]
      .filter(([, { tokens }]) => depthOf(tokens) === 0)
      .flatMap(([id, { tokens }]) => rootOf(scene, id, tokens) ?? []);
  });
  const rows = roots
    .sort((a, b) => a.urgency - b.urgency || b.order.localeCompare(a.order))
    .map(({ row }) => row);

  const older: Row = {
    id: "older",
    label: "Show older runs",
    icon: ["history"],
    command: "piLanes.showOlderRuns",
  };
  return all.some(({ hasOlderRuns }) => hasOlderRuns) ? [...rows, older] : rows;
}

function rootOf(
  scene: LabelSources,
  id: string,
  tokens: Labels,
): { row: Row; urgency: number; order: string } | undefined {
  const ranked = (scene.nested.get(id) ?? [])
    .map((run) => ({ run, urgency: urgencyOf(run, scene) }))
    .sort((a, b) => a.urgency - b.urgency || b.run.startedAt - a.run.startedAt);
  const runs = ranked.map(({ run }) => run);
  const [first] = runs;

  const withRole = scene.project.leads.find((lead) => leadNodeId(lead.id) === id);
  const isPresent = withRole !== undefined && (withRole.state !== "away" || withRole.unread > 0);
  if (!first && !isPresent) return undefined;

  const lead = withRole ?? first?.lead;
  return {
    row: lead ? leadRow(scene, lead, runs, withRole) : runRow(scene, first as RunView),
    urgency: Math.min(ranked[0]?.urgency ?? 2, isPresent ? 1 : 2),
    order: tokens.sb_order,
  };
}

function leadRow(scene: LabelSources, { id }: Lead, runs: RunView[], withRole: LeadView | undefined): Row {
  const { project, namesProject } = scene;
  const { sb_name, sb_mark, sb_opened_by } = tokensFor(scene, leadNodeId(id));
  const usage = describeUsage(sumUsage(runs.map((run) => run.usage)));
  const absence = withRole?.state !== "live" && withRole?.state;

  return {
    root: project.project.root,
    id: leadNodeId(id),
    lead: id,
    label: sb_name,
    description: joinFacts(namesProject && project.name, sb_mark, absence, ...usage),
    tooltip: lines(`Lead: ${sb_name}`, withRole && joinFacts(withRole.handle, describeLead(withRole))),
    icon: ["comment-discussion"],
    traits: ["lead", withRole && "addressable", sb_opened_by && "closable"],
    isExpanded: runs.some(({ state }) => !hasEnded(state)),
    children: runs.length > 0 ? runs.map((run) => runRow({ ...scene, namesProject: false }, run)) : undefined,
  };
}

function runRow(scene: LabelSources, run: RunView): Row {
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
    description: joinFacts(namesProject && !run.parent && project.name, run.scheduleId && "scheduled", facts),
    tooltip: lines(
      `${run.name}: ${facts}`,
      `Run ${run.id}, started ${new Date(run.startedAt).toLocaleString()}`,
    ),
    icon: isCompleteWithGaps(run) ? warningIcon : stateIcons[run.state],
    traits: [
      "run",
      isLive ? "stoppable" : "retryable",
      isAtLimit(run) ? "limited" : isResumable(run) && "resumable",
      isPausable(run) && "pausable",
    ],
    isExpanded: isLive,
    children: [...remarkRows, ...laneAndChildRows(scene, run)],
  };
}

/** Stages stand under their lane, which takes the state of its latest. */
function laneAndChildRows(scene: LabelSources, run: RunView): Row[] {
  const { project } = scene;
  const groups = Map.groupBy(run.children, (child) => child.stageOf ?? child);

  const needsUser = (stages: ChildView[]): number =>
    Number(stages.some((child) => child.pause ?? child.needsAttention));

  return [...groups]
    .sort(([, a], [, b]) => needsUser(b) - needsUser(a))
    .map(([lane, stages]): Row => {
      if (typeof lane !== "string") return childRow(scene, run, lane);

      const { key, state, verdict } = (stages.findLast(({ isSuperseded }) => !isSuperseded) ??
        stages.at(-1)) as ChildView;
      const { sb_step } = tokensFor(scene, childNodeId(run.id, key));
      const isBlocked = state === "failed" || state === "stopped" || verdict === "blocked";
      const holder = stages.find(({ handoff }) => handoff);
      return {
        ...(holder && targetOf({ project, run, child: holder })),
        id: `${run.id}:${lane}`,
        label: lane,
        description: joinFacts(
          !hasEnded(state) && sb_step,
          isBlocked && "blocked",
          holder?.handoff && describeHandoff(holder.handoff),
        ),
        tooltip: `Lane ${lane}: ${isBlocked ? "blocked" : state}`,
        icon: isBlocked ? warningIcon : stateIcons[state],
        traits: holder?.handoff && handoffTraits(holder.handoff),
        isExpanded: true,
        children: stages.map((child) => childRow(scene, run, child)),
      };
    });
}

function childRow(scene: LabelSources, run: RunView, child: ChildView): Row {
  const { project, now } = scene;
  const { state, stageOf, lane } = child;
  const handoff = stageOf ? undefined : child.handoff;
  const facts = describeChild(child, now);
  const restores = child.restores.map(describeRestore);

  const id = childNodeId(run.id, child.key);
  const { sb_name } = tokensFor(scene, id);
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
    label: stageOf && !child.label ? child.key.slice(stageOf.length + 1) : sb_name,
    description: joinFacts(state === "paused" && !asks && "paused", facts),
    tooltip: lines(
      `${childTitle(child)}: ${state}`,
      // Without the clock, or the hover would close every second.
      hasEnded(state) ? facts : joinFacts(child.agent, child.model),
      child.pause?.message,
      child.waiting && explainWait(child.waiting),
      child.error,
      update && `It last said: ${update.message}`,
      ...restores,
      lane && joinFacts(lane.mode, lane.sourceRef, lane.claims?.join(", ")),
      handoff && `Handoff: ${describeHandoff(handoff)}`,
    ),
    icon: asks
      ? questionIcon
      : child.needsAttention || child.verdict === "blocked"
        ? warningIcon
        : child.waiting
          ? waitingIcon
          : stateIcons[state],
    traits: [
      "child",
      asks && "answerable",
      child.pid !== undefined && "attachable",
      !hasEnded(state) && !child.gate && "steerable",
      (!hasEnded(state) || child.pid !== undefined) && "stoppable",
      (state === "paused" || state === "failed" || state === "stopped" || child.isPausing) &&
        !asks &&
        "resumable",
      isPausable(child) && !run.isUnattended && "pausable",
      state === "complete" && "continuable",
      ...((handoff && handoffTraits(handoff)) ?? []),
    ],
    command: "piLanes.runs.open",
    isExpanded: true,
    children: below.length > 0 ? below : undefined,
  };
}
