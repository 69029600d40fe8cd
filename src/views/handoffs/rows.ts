import type { HandoffView } from "../../protocol/runs.ts";
import { childTitle, describeHandoff, joinFacts } from "../../protocol/wording.ts";
import type { Row } from "../live-tree.ts";
import type { Projects } from "../projects/projects.ts";
import { lines, warningIcon } from "../runs/rows.ts";
import { type ChildSubject, targetOf } from "../target.ts";

/** The Handoffs tree: what waits for review. A reused child's handoff is listed once, under its own run. */
export function handoffRows({ all }: Projects): Row[] {
  const subjects = all.flatMap((project) =>
    project.runs.flatMap((run) => run.children.map((child) => ({ project, run, child }))),
  );

  return subjects.flatMap((subject) => {
    const { handoff, reusedFrom } = subject.child;
    const waits = handoff?.state === "ready" || handoff?.state === "attention";
    return waits && !reusedFrom ? [handoffRow(subject, handoff)] : [];
  });
}

function handoffRow(subject: ChildSubject, handoff: HandoffView): Row {
  const { run, child } = subject;
  const facts = joinFacts(
    describeHandoff(handoff),
    child.state !== "complete" && `child ${child.state}`,
    run.name,
  );

  return {
    ...targetOf(subject),
    id: `${run.id}/${child.key}`,
    label: childTitle(child),
    description: facts,
    tooltip: lines(`${childTitle(child)}: ${facts}`, ...handoff.notes, handoff.worktreePath),
    icon: handoff.notes.length > 0 ? warningIcon : ["git-pull-request", "charts.green"],
    traits: ["reviewable"],
    command: "piLanes.handoffs.open",
  };
}
