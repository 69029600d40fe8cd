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
import { type Icon, type Row, stateIcons, warningIcon } from "../live-tree.ts";
import { isAtLimit, isPausable, isResumable } from "../offers.ts";
import type { OpenProject } from "../projects/open-project.ts";
import type { Projects } from "../projects/projects.ts";
import { targetOf } from "../target.ts";

/** The data from which the rows of one project are built. */
interface RowContext {
  project: OpenProject;
  /** Runs, oldest first, by the id of the node that their children appear under. */
  nested: Map<string, RunView[]>;
  nodes: Map<string, LabelNode>;
  namesProject: boolean;
  now: number;
}

const waitingIcon: Icon = ["watch", "testing.iconQueued"];
const questionIcon: Icon = ["question", "testing.iconQueued"];

function labelsFor({ nodes }: RowContext, id: string): Labels {
  return (nodes.get(id) as LabelNode).labels;
}

function needUser(children: ChildView[]): boolean {
  return children.some((child) => child.pause ?? child.needsAttention);
}

/** Returns 0 if the run or a nested run needs the user, 1 if one is running, and otherwise 2. */
function urgencyOf(run: RunView, context: RowContext): number {
  const own = run.state === "paused" || needUser(run.children) ? 0 : hasEnded(run.state) ? 2 : 1;
  const nested = run.children.flatMap(({ key }) => context.nested.get(childNodeId(run.id, key)) ?? []);
  return Math.min(own, ...nested.map((each) => urgencyOf(each, context)));
}

/** Builds the Runs tree. A lead sorts by its most urgent run. Ties sort by the `sb_order` label, newest first. */
export function runRows({ all }: Projects, now: number): Row[] {
  const roots = all.flatMap((project) => {
    const { runs, leads } = project;
    const nested = Map.groupBy(runs.toReversed(), parentNodeId);
    const context = { project, nested, nodes: labelsOf({ runs, leads }), namesProject: all.length > 1, now };

    const ids = [...context.nodes.keys()].filter((id) => depthOf(labelsFor(context, id)) === 0);
    return ids.flatMap((id) => rootOf(context, id) ?? []);
  });
  const rows = roots
    .sort((a, b) => a.urgency - b.urgency || b.order.localeCompare(a.order))
    .map(({ row }) => row);

  const command = "piLanes.showOlderRuns";
  return all.some(({ hasOlderRuns }) => hasOlderRuns)
    ? [...rows, { id: "older", label: "Show older runs", icon: ["history"], command }]
    : rows;
}

function rootOf(context: RowContext, id: string): { row: Row; urgency: number; order: string } | undefined {
  const ranked = (context.nested.get(id) ?? [])
    .map((run) => ({ run, urgency: urgencyOf(run, context) }))
    .sort((a, b) => a.urgency - b.urgency || b.run.startedAt - a.run.startedAt);
  const runs = ranked.map(({ run }) => run);
  const [first] = runs;

  const withRole = context.project.leads.find((lead) => leadNodeId(lead.id) === id);
  const isPresent = withRole !== undefined && (withRole.state !== "away" || withRole.unread > 0);
  if (!first && !isPresent) return undefined;

  const lead = withRole ?? first?.lead;
  return {
    row: lead ? leadRow(context, lead, runs, withRole) : runRow(context, first as RunView),
    urgency: Math.min(ranked[0]?.urgency ?? 2, isPresent ? 1 : 2),
    order: labelsFor(context, id).sb_order,
  };
}

function leadRow(context: RowContext, { id }: Lead, runs: RunView[], withRole: LeadView | undefined): Row {
  const { project, namesProject } = context;
  const { sb_name, sb_mark, sb_opened_by } = labelsFor(context, leadNodeId(id));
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
    children:
      runs.length > 0 ? runs.map((run) => runRow({ ...context, namesProject: false }, run)) : undefined,
  };
}

function runRow(context: RowContext, run: RunView): Row {
  const { project, namesProject, now } = context;
  const isLive = !hasEnded(run.state);
  // Only the children show a running time. A clock on this row would refresh all of them every second.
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
    children: [...remarkRows, ...laneAndChildRows(context, run)],
  };
}

/** Groups stages under their lane. A lane shows the state of its latest stage. */
function laneAndChildRows(context: RowContext, run: RunView): Row[] {
  const { project } = context;
  const groups = Map.groupBy(run.children, (child) => child.stageOf ?? child);

  return [...groups]
    .sort(([, a], [, b]) => Number(needUser(b)) - Number(needUser(a)))
    .map(([lane, stages]): Row => {
      if (typeof lane !== "string") return childRow(context, run, lane);

      const { key, state, verdict } = (stages.findLast(({ isSuperseded }) => !isSuperseded) ??
        stages.at(-1)) as ChildView;
      const { sb_step } = labelsFor(context, childNodeId(run.id, key));
      const isBlocked = state === "failed" || state === "stopped" || verdict === "blocked";
      const owner = stages.find(({ handoff }) => handoff);
      return {
        ...(owner && targetOf({ project, run, child: owner })),
        id: `${run.id}:${lane}`,
        label: lane,
        description: joinFacts(
          !hasEnded(state) && sb_step,
          isBlocked && "blocked",
          owner?.handoff && describeHandoff(owner.handoff),
        ),
        tooltip: `Lane ${lane}: ${isBlocked ? "blocked" : state}`,
        icon: isBlocked ? warningIcon : stateIcons[state],
        traits: owner?.handoff && handoffTraits(owner.handoff),
        isExpanded: true,
        children: stages.map((child) => childRow(context, run, child)),
      };
    });
}

function childRow(context: RowContext, run: RunView, child: ChildView): Row {
  const { project, now } = context;
  const { state, stageOf, lane } = child;
  const handoff = stageOf ? undefined : child.handoff;
  const facts = describeChild(child, now);
  const restores = child.restores.map(describeRestore);

  const id = childNodeId(run.id, child.key);
  const { sb_name } = labelsFor(context, id);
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
  const hasWarning = child.needsAttention || child.verdict === "blocked";
  const below = [...questions, ...(context.nested.get(id) ?? []).map((nested) => runRow(context, nested))];
  const update = child.messages.findLast(({ reason }) => reason === "progress_update");

  return {
    ...target,
    id,
    label: stageOf && !child.label ? child.key.slice(stageOf.length + 1) : sb_name,
    description: joinFacts(state === "paused" && !asks && "paused", facts),
    tooltip: lines(
      `${childTitle(child)}: ${state}`,
      // The tooltip has no running time, because each update would close the hover.
      hasEnded(state) ? facts : joinFacts(child.agent, child.model),
      child.pause?.message,
      child.waiting && explainWait(child.waiting),
      child.error,
      update && `Last update: ${update.message}`,
      ...restores,
      lane && joinFacts(lane.mode, lane.sourceRef, lane.claims?.join(", ")),
      handoff && `Handoff: ${describeHandoff(handoff)}`,
    ),
    icon: asks ? questionIcon : hasWarning ? warningIcon : child.waiting ? waitingIcon : stateIcons[state],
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
