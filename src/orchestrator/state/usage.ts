import { sumUsage, type Usage } from "../../api/runs.ts";
import type { Child } from "../domain/state.ts";
import type { Run } from "./run.ts";

/** Returns the usage of a run and of the runs nested in it. */
export function totalUsage(run: Run): Usage {
  return sumUsage(run.familyChildren().map(({ run, child }) => usageOf(run, child)));
}

export function usageOf(run: Run, child: Child): Usage {
  return run.activity.get(child)?.usage ?? child.usage;
}
