import { sumUsage, type Usage } from "../../api/runs.ts";
import type { Child } from "../domain/state.ts";
import type { Run } from "./run.ts";

/** With that of the runs nested in it. */
export function totalUsage(run: Run): Usage {
  return sumUsage(
    run.family().flatMap((each) => [...each.state.children.values()].map((child) => usageOf(each, child))),
  );
}

export function usageOf(run: Run, child: Child): Usage {
  return run.activity.get(child)?.usage ?? child.usage;
}
