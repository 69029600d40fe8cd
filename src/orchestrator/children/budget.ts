import type { Run } from "../store/runs.ts";
import { totalUsage } from "../store/view.ts";

/** The limit of that kind which the run's children have reached between them, in words. */
export function reachedLimit(run: Run, kind: "soft" | "hard"): string | undefined {
  const { usageBudget } = run.state.spec;
  if (!usageBudget) return undefined;

  const used = totalUsage(run);
  const [tokens = Infinity, costUsd = Infinity] = [usageBudget.tokens?.[kind], usageBudget.costUsd?.[kind]];
  if (used.tokens >= tokens) return `${tokens} tokens`;
  return used.costUsd >= costUsd ? `$${costUsd}` : undefined;
}
