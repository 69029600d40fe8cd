import { hasEnded, type MissionView, sumUsage } from "../../api/runs.ts";
import { onlyMatch } from "../../base/prefix.ts";
import type { Runs } from "./runs.ts";
import { runHeader } from "./views.ts";

// A mission consists only of the runs that name it and the state that those runs have set.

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

/** Finds a mission by its id, or by the start of its id. */
export function findMission(runs: Runs, prefix: string): MissionView {
  const advice = '"pi-lanes missions" lists the missions of this project.';
  return onlyMatch(listMissions(runs, 2, prefix), { kind: "mission", typed: prefix, advice });
}
