import { hasEnded, type MissionView, sumUsage } from "../../api/runs.ts";
import { LanesError } from "../../base/errors.ts";
import type { Runs } from "./runs.ts";
import { runHeader } from "./views.ts";

// A mission is nothing but the runs that name it, and the state that they have set.

export function listMissions(runs: Runs, limit: number, prefix = ""): MissionView[] {
  return runs.journal.missions(prefix, limit).flatMap(({ id, runs: ids }) => {
    const members = runs.allReadable(ids);
    if (members.length === 0) return [];

    const headers = members.map(runHeader);
    const last = headers.every(({ state }) => hasEnded(state)) ? headers.at(-1)?.state : undefined;

    return {
      id,
      title: members[0]?.state.spec.mission?.title ?? "",
      status: last === "complete" ? "completed" : last === "failed" || last === "stopped" ? last : "active",
      runs: members.map((run) => run.id),
      usage: sumUsage(headers.map(({ usage }) => usage)),
      state: Object.fromEntries(runs.journal.missionState(id)),
    };
  });
}

/** By what a person typed: an id, or its start. */
export function findMission(runs: Runs, prefix: string): MissionView {
  const [mission, other] = listMissions(runs, 2, prefix);
  if (mission && !other) return mission;

  const cause = mission
    ? `More than one mission starts with "${prefix}"`
    : `This project has no mission "${prefix}"`;
  throw new LanesError("not_found", `${cause}. "pi-lanes missions" lists its missions.`);
}
