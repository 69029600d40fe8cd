import { type ApplyStep, type ApplyView, isUnfinishedTrain } from "../../api/handoffs.ts";
import { joinFacts, lines } from "../../base/text.ts";
import { describeApply, describeStep } from "../../format/handoffs.ts";
import { type Icon, type Row, stateIcons, warningIcon } from "../live-tree.ts";
import type { OpenProject } from "../projects/open-project.ts";

const stepIcons: Record<ApplyStep["state"], Icon> = {
  waiting: stateIcons.pending,
  checking: stateIcons.running,
  passed: stateIcons.complete,
  conflict: warningIcon,
  failed: stateIcons.failed,
};

/** Returns rows for unfinished merge trains, and for the last train until something else is applied. */
export function trainRows({ project: { root }, applies }: OpenProject): Row[] {
  const trains = applies.filter(
    (apply, index) =>
      apply.check !== undefined &&
      !["undone", "kept"].includes(apply.state) &&
      (index === 0 || isUnfinishedTrain(apply)),
  );
  return trains.map((train) => trainRow(root, train));
}

function trainRow(root: string, train: ApplyView): Row {
  const { id, state, steps, check } = train;
  const isOver = state === "applied" || state === "refused";
  const passed = steps.filter((step) => step.state === "passed").length;
  const overIcon =
    state === "refused" ? stateIcons.failed : passed < steps.length ? warningIcon : stateIcons.complete;

  const stepRows = steps.map(
    (step, index): Row => ({
      root,
      run: step.run,
      key: step.key,
      id: `${id}/${index}`,
      label: step.title,
      description: describeStep(step),
      tooltip: `${step.title}: ${describeStep(step)}`,
      icon: stepIcons[step.state],
      traits: [isOver && step.state === "conflict" && "conflicting"],
      log: step.logPath,
      command: step.logPath && "piLanes.handoffs.open",
    }),
  );

  const progress = `${passed}/${steps.length} ${state === "applied" ? "applied" : "passed"}`;
  return {
    root,
    apply: id,
    id,
    label: "Merge train",
    description: joinFacts(
      state === "paused" && "waits for you",
      state === "refused" ? "nothing applied" : progress,
      check,
    ),
    tooltip: lines(`Merge train: ${progress}`, ...(isOver || state === "paused" ? describeApply(train) : [])),
    icon: isOver ? overIcon : stateIcons[state === "paused" ? "paused" : "running"],
    traits: [
      isUnfinishedTrain(train) && "cancellable",
      state === "paused" && "pausedTrain",
      state === "applied" && "undoable",
    ],
    isExpanded: true,
    children: stepRows,
  };
}
