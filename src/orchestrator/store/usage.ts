import { sumUsage, type Usage } from "../../protocol/runs.ts";
import type { Run } from "./runs.ts";
import type { Child } from "./state.ts";

/** With that of the runs nested in it. */
export function totalUsage(run: Run): Usage {
  return sumUsage(
    run.family().flatMap((each) => [...each.state.children.values()].map((child) => usageOf(each, child))),
  );
}

export function usageOf(run: Run, child: Child): Usage {
  return run.activity.get(child)?.usage ?? child.usage;
}
