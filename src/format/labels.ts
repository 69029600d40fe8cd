import type { ApplyView } from "../api/handoffs.ts";
import type { LeadView } from "../api/leads.ts";
import type { ChildStatus, ChildView, RunView } from "../api/runs.ts";
import { oneLine } from "../base/text.ts";

// Labels for display, with the names that Straw Boss uses. The Runs tree and terminals show them. They grant no rights.

export const labelNames = [
  "sb_role",
  "sb_duty",
  "sb_opened_by",
  "sb_open_main",
  "sb_order",
  "sb_mark",
  "sb_name",
  "sb_indent",
  "sb_step",
] as const;

type LabelName = (typeof labelNames)[number];
export type Labels = Partial<Record<LabelName, string>> & Record<"sb_order" | "sb_mark" | "sb_name", string>;

/** A lead, a child, or a run that the user started. Such a run takes the place of a lead for its children. */
export interface LabelNode {
  labels: Labels;
  /** Only a child has a state. */
  state?: ChildStatus;
}

export interface LabelSources {
  runs: RunView[];
  leads: LeadView[];
}

export function leadNodeId(lead: string): string {
  return `lead:${lead}`;
}

export function childNodeId(run: string, key: string): string {
  return `${run}/${key}`;
}

export function parentNodeId({ id, lead, parent }: RunView): string {
  if (parent) return childNodeId(parent.run, parent.key);
  return lead ? leadNodeId(lead.id) : id;
}

/** Returns every node by its id, in the order of `sb_order`. */
export function labelsOf({ runs, leads }: LabelSources): Map<string, LabelNode> {
  const oldestFirst = runs.toSorted((a, b) => a.startedAt - b.startedAt || a.id.localeCompare(b.id));
  const runsUnder = Map.groupBy(oldestFirst, parentNodeId);
  // A lead without a role takes its labels from its latest run.
  const roots = new Map([
    ...oldestFirst
      .filter(({ parent }) => !parent)
      .map((run) => [parentNodeId(run), starterLabels(run)] as const),
    ...leads.map((lead) => [leadNodeId(lead.id), leadLabels(lead)] as const),
  ]);

  const nodes = new Map<string, LabelNode>();
  const add = (id: string, node: LabelNode): void => {
    nodes.set(id, node);
    const below = (runsUnder.get(id) ?? []).flatMap(childrenOf);
    const digits = Math.max(3, String(below.length).length);

    for (const [index, { id, child, step }] of below.entries()) {
      const labels = {
        sb_role: "member",
        sb_order: `${node.labels.sb_order}.${String(index + 1).padStart(digits, "0")}`,
        sb_mark: oneLine(child.agent, 24),
        sb_name: oneLine(child.label ?? "", 24) || oneLine(child.key, 24),
        sb_indent: index < below.length - 1 ? "├─" : "└─",
        sb_step: step,
      };
      add(id, { labels, state: child.state });
    }
  };

  for (const [id, labels] of [...roots].sort(([, a], [, b]) => a.sb_order.localeCompare(b.sb_order)))
    add(id, { labels });
  return nodes;
}

/** Returns the orchestrator's own labels. It has no pane, so they are shown on the caller's workspace. */
export function workspaceLabels(id: string, applies: ApplyView[]): Record<string, string | undefined> {
  const steps = applies.find(({ state }) => state === "checking")?.steps ?? [];
  const index = steps.findIndex(({ state }) => state === "checking");
  const step = steps[index] && oneLine(`train ${index + 1}/${steps.length} ${steps[index].title}`, 40);
  return { tower: id, sb_role: "tower", sb_step: step };
}

export function depthOf({ sb_order }: Labels): number {
  return sb_order.split(".").length - 1;
}

/** Orders by time, because the caller's terminal sorts the leads of all projects together. */
function rootOrder(since: number): string {
  return String(since).padStart(14, "0");
}

function leadLabels({ role, duty, openedBy, state, since, title }: LeadView): Labels {
  return {
    sb_role: role,
    sb_duty: duty,
    sb_opened_by: openedBy,
    sb_open_main: state === "opening" ? "1" : undefined,
    sb_order: rootOrder(since),
    sb_mark: duty ?? role,
    sb_name: oneLine(title, 60),
  };
}

function starterLabels({ lead, name, startedAt }: RunView): Labels {
  return {
    sb_role: lead && "member",
    sb_order: rootOrder(startedAt),
    sb_mark: lead ? "lead" : "run",
    sb_name: oneLine(lead?.title ?? name, 60),
  };
}

function childrenOf(run: RunView): { id: string; child: ChildView; step?: string }[] {
  const latest = new Map(run.children.map(({ stageOf, key }) => [stageOf, key]));

  return run.children.map((child) => {
    const { key, stageOf } = child;
    const step = stageOf && oneLine(latest.get(stageOf)?.slice(stageOf.length + 1) ?? "", 24);
    return { id: childNodeId(run.id, key), child, step };
  });
}
