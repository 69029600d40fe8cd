import type { ApplyStep } from "../../api/handoff-schemas.ts";
import type { Problem } from "../../base/errors.ts";
import { limits } from "../../base/limits.ts";
import { type ApplyRecord, applyRecord, type TrainPlan } from "../storage/schemas/applies.ts";

// An apply may span several runs, so it has its own stored record, which is rewritten at each step.

type StagedApply = Pick<ApplyRecord, "steps" | "completed" | "names" | "files" | "branch" | "head">;

export type ApplyEvent =
  | { type: "progressed"; steps: ApplyStep[]; tree: string }
  | { type: "checked" | "paused" | "resumed" | "cancelled" | "written" | "undoFailed" }
  | ({ type: "staged" } & StagedApply)
  | { type: "refused"; error: Problem; steps?: ApplyStep[] }
  | { type: "undoStaged" | "kept"; request: string };

/** Throws for an event that cannot happen in the record's state. */
export function reduceApply(record: ApplyRecord, event: ApplyEvent): ApplyRecord {
  const next = nextState(record, event);
  if (!next) throw new Error(`The event "${event.type}" cannot happen to an apply that is ${record.state}.`);
  // Parsing drops the fields that the new state does not have.
  return applyRecord.parse({ ...record, ...next });
}

function nextState(record: ApplyRecord, event: ApplyEvent): Partial<ApplyRecord> | false | undefined {
  const { state } = record;
  const train = trainOf(record);

  switch (event.type) {
    case "progressed":
      return state === "checking" && train && { steps: event.steps, train: { ...train, tree: event.tree } };
    case "checked":
      return state === "checking" && { train: undefined };
    case "paused":
      return state === "checking" && { state: "paused" };
    case "resumed":
      return state === "paused" && { state: "checking" };
    case "cancelled":
      return isCancellable(record) && { state: "cancelling" };
    case "staged":
      return state === "checking" && !train && { ...event, state: "writing" };
    case "refused": {
      const steps = (event.steps ?? record.steps).map((step) =>
        step.state === "checking" ? { ...step, state: "waiting" as const } : step,
      );
      const isUnfinished = ["checking", "cancelling", "writing"].includes(state);
      return isUnfinished && { state: "refused", error: event.error, steps };
    }
    case "written":
      return state === "writing" ? { state: "applied" } : state === "undoing" && { state: "undone" };
    case "undoStaged":
      return state === "applied" && { state: "undoing", undoneBy: event.request };
    case "undoFailed":
      return state === "undoing" && { state: "applied" };
    case "kept":
      return state === "applied" && { state: "kept", undoneBy: event.request };
  }
}

export function trainOf(record: ApplyRecord): TrainPlan | undefined {
  return "train" in record ? record.train : undefined;
}

/** Returns whether the apply is an unfinished merge train. Any other apply ends too quickly to be cancelled. */
export function isCancellable({ state, check }: ApplyRecord): boolean {
  return check !== undefined && (state === "checking" || state === "paused");
}

type ApplyAction = "runTrain" | "pause" | "clearTrain" | "merge" | "finishWrite" | "none";

export function decideApply(record: ApplyRecord, now: number): ApplyAction {
  switch (record.state) {
    case "checking": {
      const isStale = now - (record.updatedAt ?? record.startedAt) > limits.staleAfterMs;
      if (isStale && record.check !== undefined) return "pause";
      return record.train ? "runTrain" : "merge";
    }
    case "cancelling":
      return "clearTrain";
    case "writing":
    case "undoing":
      return "finishWrite";
    default:
      return "none";
  }
}
