import * as z from "zod";
import type { Problem } from "../../protocol/errors.ts";
import { type ApplyStep, applyView } from "../../protocol/handoff-schemas.ts";
import { limits } from "../../protocol/limits.ts";
import { problem } from "../../protocol/params.ts";

// An apply may span runs, so it is a record of its own, rewritten at each step. It is part of the store's format.

/** A train's scratch worktree, the folder of that in which checks run, and the tree that has passed so far. */
const train = z.object({
  commonDirectory: z.string(),
  path: z.string(),
  folder: z.string(),
  tree: z.string(),
});
export type TrainPlan = z.infer<typeof train>;

const common = applyView.omit({ state: true }).extend({
  updatedAt: z.number().optional(),
  markers: z.boolean(),
  /** The commit that the checkout was on when its files were changed. */
  head: z.string().optional(),
  /** What its file transaction covers: `files`, byte for byte, and any folders that they displace. */
  names: z.array(z.string()),
  /** The steps, by index, that leave nothing of their handoff to apply. */
  completed: z.array(z.int()),
});

export const applyRecord = z.discriminatedUnion("state", [
  // It has a `train` until its checks are over and the scratch worktree is gone.
  common.extend({ state: z.literal("checking"), train: train.optional() }),
  // It has lain interrupted for so long that it waits for the user.
  common.extend({ state: z.literal("paused"), train }),
  common.extend({ state: z.literal("cancelling"), train: train.optional() }),
  common.extend({ state: z.literal(["writing", "applied"]) }),
  common.extend({ state: z.literal("refused"), error: problem }),
  // One that is `kept` stays in the checkout, and Undo passes over it. `undoneBy` is the request that decided that.
  common.extend({ state: z.literal(["undoing", "undone", "kept"]), undoneBy: z.string() }),
]);
export type ApplyRecord = z.infer<typeof applyRecord>;

export type Staged = Pick<ApplyRecord, "steps" | "completed" | "names" | "files" | "branch" | "head">;

export type ApplyEvent =
  | { type: "progressed"; steps: ApplyStep[]; tree: string }
  | { type: "checked" | "paused" | "resumed" | "cancelled" | "written" | "undoFailed" }
  | ({ type: "staged" } & Staged)
  | { type: "refused"; error: Problem; steps?: ApplyStep[] }
  | { type: "undoStaged" | "kept"; request: string };

/** Throws for an event that cannot happen in the record's state. */
export function foldApply(record: ApplyRecord, event: ApplyEvent): ApplyRecord {
  const next = nextState(record, event);
  if (!next) throw new Error(`An apply that is ${record.state} cannot be ${event.type}.`);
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
      return state === "checking" && train && { state: "paused" };
    case "resumed":
      return state === "paused" && { state: "checking" };
    case "cancelled":
      return isCancellable(record) && { state: "cancelling" };
    case "staged":
      return state === "checking" && !train && { ...event, state: "writing" };
    case "refused": {
      const stepsNow = (event.steps ?? record.steps).map((step) =>
        step.state === "checking" ? { ...step, state: "waiting" as const } : step,
      );
      return (
        ["checking", "cancelling", "writing"].includes(state) && {
          state: "refused",
          error: event.error,
          steps: stepsNow,
        }
      );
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

/** Anything but a train is over in a moment. */
export function isCancellable({ state, check }: ApplyRecord): boolean {
  return check !== undefined && (state === "checking" || state === "paused");
}

export type ApplyAction = "runTrain" | "pause" | "clearTrain" | "merge" | "finishWrite" | "none";

export function decideApply(record: ApplyRecord, now: number): ApplyAction {
  switch (record.state) {
    case "checking":
      if (!record.train) return "merge";
      return now - (record.updatedAt ?? record.startedAt) > limits.staleAfterMs ? "pause" : "runTrain";
    case "cancelling":
      return "clearTrain";
    case "writing":
    case "undoing":
      return "finishWrite";
    default:
      return "none";
  }
}

/** One apply, which changes only by way of the journal. */
export class Apply {
  record: ApplyRecord;
  private readonly save: (record: ApplyRecord) => void;

  constructor(record: ApplyRecord, save: Apply["save"]) {
    this.record = record;
    this.save = save;
  }

  /** If it throws, the record is as it was. */
  commit(event: ApplyEvent): void {
    const next = { ...foldApply(this.record, event), updatedAt: Date.now() };
    this.save(next);
    this.record = next;
  }
}
