import { LanesError } from "../../base/errors.ts";
import type { Run } from "./run.ts";
import { totalUsage } from "./spending.ts";

/** Describes the soft or hard limit that the run, or an enclosing run, has reached, if any. */
export function reachedLimit(run: Run, kind: "soft" | "hard"): string | undefined {
  for (const each of run.enclosing()) {
    const { usageBudget } = each.state.spec;
    if (!usageBudget) continue;

    const used = totalUsage(each);
    const [tokens = Infinity, costUsd = Infinity] = [usageBudget.tokens?.[kind], usageBudget.costUsd?.[kind]];
    if (used.tokens >= tokens) return `${tokens} tokens`;
    if (used.costUsd >= costUsd) return `$${costUsd}`;
  }
  return undefined;
}

export function checkBudget(run: Run): void {
  const spent = reachedLimit(run, "hard");
  if (spent)
    throw new LanesError("budget_exhausted", `The budget of ${spent} is spent. Finish with what you have.`);
}

/** Adds a notice, once, when the run passes a limit of its budget. That may happen while a child is running. */
export function noteBudget(run: Run): void {
  const [soft, hard] = [reachedLimit(run, "soft"), reachedLimit(run, "hard")];
  if (soft) run.note(`The run has passed its soft budget of ${soft}.`);
  if (hard)
    run.note(`The run has passed its budget of ${hard}. Running children finish, and no other child starts.`);
}
