import type { Permit } from "../../api/bridge.ts";
import type { SpendingLimits } from "../../api/params.ts";
import { type RunHeader, sumUsage, type Usage } from "../../api/runs.ts";
import { LanesError } from "../../base/errors.ts";
import { limits } from "../../base/limits.ts";
import type { Child } from "../domain/state.ts";
import type { Pause } from "../storage/schemas/entries.ts";
import type { Run } from "./run.ts";

// The spending limits at which a run pauses. `budget.ts` has `usageBudget`, which only keeps new children from starting.

/** What a run and those nested in it have spent. */
interface Spending {
  costUsd: number;
  tokens: number;
  /** The tokens of the children whose models have no prices. */
  unpricedTokens: number;
}

/** One amount that a run may not exceed. */
interface Bound {
  kind: keyof Spending;
  amount: number;
}

/** Fills in the defaults of the user's limits. In the result, an absent limit means no limit. */
function withDefaults({ maxCostUsd = limits.defaultMaxCostUsd, maxTokens }: SpendingLimits): SpendingLimits {
  return { maxCostUsd: maxCostUsd || undefined, maxTokens: maxTokens || undefined };
}

export function boundsOf(user: SpendingLimits, lead: SpendingLimits): Bound[] {
  const { maxCostUsd, maxTokens } = withDefaults(user);
  const coversUnpriced = maxCostUsd !== undefined && user.maxTokens === undefined;

  const amounts: [Bound["kind"], number | undefined][] = [
    ["costUsd", maxCostUsd],
    ["tokens", maxTokens],
    ["unpricedTokens", coversUnpriced ? limits.unpricedTokens : undefined],
    ["costUsd", lead.maxCostUsd],
    ["tokens", lead.maxTokens],
  ];
  return amounts.flatMap(([kind, amount]) => (amount ? { kind, amount } : []));
}

/** Returns whether the user set a dollar limit and no token limit, which could never stop a model without prices. */
export function needsPrices({ maxCostUsd, maxTokens }: SpendingLimits = {}): boolean {
  return Boolean(maxCostUsd) && !maxTokens;
}

/** Throws if a lead asks to raise the user's limits or to turn them off. A lead may only lower them. */
export function checkWithinUserLimits(asked: SpendingLimits, user: SpendingLimits): void {
  const allowed = withDefaults(user);

  for (const name of ["maxCostUsd", "maxTokens"] as const) {
    const [amount, most] = [asked[name], allowed[name]];
    if (amount === undefined || most === undefined || (amount > 0 && amount <= most)) continue;
    throw new LanesError(
      "limit",
      `${name} may be at most ${most}, which is the user's limit. Only the user can raise it, so ask them.`,
    );
  }
}

function spendingOf(run: Run): Spending {
  const total = { costUsd: 0, tokens: 0, unpricedTokens: 0 };

  for (const member of run.familyChildren()) {
    const { costUsd, tokens } = usageOf(member.run, member.child);
    total.costUsd += costUsd;
    total.tokens += tokens;
    if (costUsd === 0) total.unpricedTokens += tokens;
  }
  return total;
}

/** Returns each bound of the run and of its enclosing runs, with how much has been spent against it. */
function boundsAround(run: Run): (Bound & { run: Run; spent: number })[] {
  return run.enclosing().flatMap((each) => {
    const bounds = boundsOf(each.state.userLimits, each.state.leadLimits);
    const spending = bounds.length > 0 ? spendingOf(each) : undefined;
    return bounds.map((bound) => ({ ...bound, run: each, spent: spending?.[bound.kind] ?? 0 }));
  });
}

function reachedBound(run: Run): (Bound & { run: Run; spent: number }) | undefined {
  return boundsAround(run).find(({ spent, amount }) => spent >= amount);
}

export function reachedSpendingLimit(run: Run): RunHeader["reachedLimit"] {
  const reached = reachedBound(run);
  const name = reached?.kind === "costUsd" ? "maxCostUsd" : "maxTokens";
  return reached && { run: reached.run.id, name, amount: reached.amount };
}

/** Returns the pause for a limit that has been reached, if any. */
export function limitPause(run: Run): Pause | undefined {
  const reached = reachedBound(run);
  if (!reached) return undefined;

  const { kind, amount, spent } = reached;
  // The suggested limit is a doubling, so that the message stays the same while the last requests finish.
  const higher = amount * 2 ** (Math.floor(Math.log2(spent / amount)) + 1);
  const what = {
    costUsd: `$${amount}`,
    tokens: `${amount} tokens`,
    unpricedTokens: `${amount} tokens on models without prices`,
  }[kind];
  const flag = kind === "costUsd" ? "--max-cost" : "--max-tokens";
  const message = `The run has reached its limit of ${what}. To raise it and continue: pi-lanes resume ${reached.run.id} ${flag} ${higher}`;
  return { cause: "limit", message };
}

export function hasReached(run: Run, user: SpendingLimits): boolean {
  const spending = spendingOf(run);
  return boundsOf(user, {}).some(({ kind, amount }) => spending[kind] >= amount);
}

/** Throws if a dollar limit could never stop this run. */
export function checkIsPriced(run: Run, user: SpendingLimits): void {
  const { costUsd, tokens } = spendingOf(run);
  if (needsPrices(user) && costUsd === 0 && tokens > 0)
    throw new LanesError(
      "unpriced_model",
      `The models of run ${run.id} have no prices, so a dollar limit cannot stop it. Use --max-tokens.`,
    );
}

/** Throws if the run would still be at a limit with these limits in place of its own. */
export function checkHasRoom(run: Run, user: SpendingLimits, lead: SpendingLimits): void {
  const spending = spendingOf(run);
  const reached = boundsOf(user, lead).find(({ kind, amount }) => spending[kind] >= amount);
  if (!reached) return;

  const { kind, amount } = reached;
  const cause =
    kind === "costUsd"
      ? `$${spending.costUsd.toFixed(2)}, and its limit is $${amount}. Resume it with a higher --max-cost`
      : `${spending[kind]} tokens, and its limit is ${amount}. Resume it with a higher --max-tokens`;
  throw new LanesError("limit", `Run ${run.id} has spent ${cause}.`);
}

/** Returns the usage up to which a child may continue without a host. Each child that could run gets an equal share. */
export function allowanceOf(run: Run, used: Pick<Spending, "costUsd" | "tokens">): Permit["allowance"] {
  const allowance: Permit["allowance"] = {};

  for (const { kind, amount, spent, run: limited } of boundsAround(run)) {
    const name = kind === "costUsd" ? kind : "tokens";
    const share = (amount - spent) / limited.state.spec.concurrency;
    allowance[name] = Math.min(allowance[name] ?? Infinity, used[name] + share);
  }
  return allowance;
}

/** Returns the usage of a run and of the runs nested in it. */
export function totalUsage(run: Run): Usage {
  return sumUsage(run.familyChildren().map(({ run, child }) => usageOf(run, child)));
}

export function usageOf(run: Run, child: Child): Usage {
  return run.activity.get(child)?.usage ?? child.usage;
}
