import { limits } from "../../../../base/limits.ts";
import type { RequestedChild } from "../../../ports/script-engine.ts";
import type { ChildResult } from "../../../storage/schemas/plans.ts";
import { type Launch, launchGroup, requestedChild } from "./launches.ts";
import { Watched } from "./pending.ts";

interface Lane {
  key: string;
  stages: { key: string; child: RequestedChild; needsChanges: boolean }[];
}

interface StageRow {
  key: string;
  state: "completed" | "blocked" | "failed" | "stopped" | "skipped";
  ok?: boolean;
  runId?: string;
  outputReference?: string;
  verdict?: string;
  error?: string;
}

interface LaneRow {
  key: string;
  state: "complete" | "blocked";
  failedStage?: string;
  stages: StageRow[];
}

export function lanes(given: unknown): Promise<LaneRow[]> {
  const all = readLanes(given);
  const firsts = launchGroup(
    all.flatMap(({ stages }) => stages.slice(0, 1).map(({ child }) => child)),
    all.flatMap(({ stages }) => stages.slice(1).map(({ child }) => child)),
  );
  return Watched.over(firsts, Promise.all(all.map((lane, index) => follow(lane, firsts[index] as Launch))));
}

/** Runs one lane. A refused first stage rejects the whole call, but a refused later stage blocks only its lane. */
async function follow({ key, stages }: Lane, first: Launch): Promise<LaneRow> {
  const rows: StageRow[] = [];
  let failedStage: string | undefined;

  let isUnchanged = false;
  const noteResult = (result: ChildResult): Omit<StageRow, "key"> => {
    isUnchanged = result.handoff?.state === "empty";
    return rowOf(result);
  };

  for (const stage of stages) {
    let row: Omit<StageRow, "key"> = { state: "skipped" };
    if (rows.length === 0) row = noteResult(await first.promise);
    else if (!failedStage && stage.needsChanges && isUnchanged)
      row = { state: "skipped", error: "No changes." };
    else if (!failedStage) row = await runStage(stage.child, noteResult);

    if (row.state !== "completed") failedStage ??= stage.key;
    rows.push(withoutUndefined({ key: stage.key, ...row }));
  }
  return withoutUndefined({ key, state: failedStage ? "blocked" : "complete", failedStage, stages: rows });
}

async function runStage(child: RequestedChild, toRow: typeof rowOf): Promise<Omit<StageRow, "key">> {
  try {
    const [launch] = launchGroup([child]) as [Launch];
    launch.isObserved = true;
    return toRow(await launch.promise);
  } catch (error) {
    return { state: "failed", ok: false, error: (error as Error).message };
  }
}

function rowOf(result: ChildResult): Omit<StageRow, "key"> {
  const { ok, runId, outputReference, structuredOutput, stopped, error } = result;
  const verdict = (structuredOutput as { verdict?: unknown } | null | undefined)?.verdict;
  const row = { ok, runId, outputReference, verdict: typeof verdict === "string" ? verdict : undefined };

  if (!ok) return { state: stopped ? "stopped" : "failed", ...row, error };
  return verdict === "blocked"
    ? { state: "blocked", ...row, error: 'Its verdict is "blocked".' }
    : { state: "completed", ...row };
}

function withoutUndefined<Row extends object>(row: Row): Row {
  return Object.fromEntries(Object.entries(row).filter(([, value]) => value !== undefined)) as Row;
}

function readLanes(given: unknown): Lane[] {
  const all = listOf(given, "runs.lanes", "lanes", limits.lanes).map(readLane);

  const total = all.flatMap(({ stages }) => stages).length;
  if (total > limits.stages)
    throw new RangeError(
      `runs.lanes has ${total} stages in all, and the limit is ${limits.stages}. Split the work.`,
    );
  return all;
}

function readLane({ key: lane, stages, ...rest }: Keyed): Lane {
  const [unknown] = Object.keys(rest);
  if (unknown)
    throw new TypeError(
      `The lane "${lane}" has "${unknown}". A lane has only a key and stages. Set "${unknown}" on each stage instead.`,
    );

  let previous: string | undefined;
  const readStage = ({ key, needsChanges, ...params }: Keyed): Lane["stages"][number] => {
    const child = { ...requestedChild(`${lane}.${key}`, params), stage: { lane, previous } };
    previous = child.key;
    return { key, child, needsChanges: needsChanges === true };
  };
  return {
    key: lane,
    stages: listOf(stages, `The lane "${lane}"`, "stages", limits.stagesPerLane).map(readStage),
  };
}

type Keyed = { key: string } & Record<string, unknown>;

function listOf(given: unknown, owner: string, noun: string, most: number): Keyed[] {
  const hasKey = (item?: Keyed): boolean => typeof item?.key === "string" && item.key !== "";
  if (!Array.isArray(given) || given.length === 0 || ![...given].every(hasKey))
    throw new TypeError(
      `${owner} needs an array of ${noun}, each with a key: [{ key, stages: [{ key, agent, task }] }].`,
    );
  if (given.length > most)
    throw new RangeError(`${owner} has ${given.length} ${noun}, and the limit is ${most}. Split the work.`);

  const twice = given.find(({ key }, index) => given.findIndex((other) => other.key === key) < index);
  if (twice) throw new Error(`${owner} has two ${noun} with the key "${twice.key}". Give each its own key.`);
  return given;
}
