import type { SpendingLimits } from "../../api/params.ts";
import { LanesError } from "../../base/errors.ts";
import { limits } from "../../base/limits.ts";
import type { Settings } from "../../config/settings.ts";
import type { Run, RunChild } from "../state/run.ts";
import { checkWithinUserLimits, hasReached } from "../state/spending.ts";
import type { RunSpec } from "../storage/schemas/plans.ts";
import type { Job } from "./job.ts";

type Bounds = Pick<
  RunSpec,
  "userLimits" | "leadLimits" | "noProgressLimit" | "providerWaitMs" | "isUnattended"
>;

/** Returns how much a new run may spend and how long it may wait. Throws if a lead asks for more than the user allows. */
export function boundsFor(
  { options, delegator, earlier }: Job,
  settings: Settings,
  parent: RunChild | undefined,
): Bounds {
  const isUnattended = options.unattended ?? parent?.run.state.spec.isUnattended;
  const waits = {
    isUnattended,
    noProgressLimit: settings.noProgressLimit,
    providerWaitMs: settings.providerWaitMs ?? (isUnattended ? limits.unattendedProviderWaitMs : undefined),
  };

  const userLimits = firstOf(earlier?.state.userLimits, settings);
  if (!delegator) return { ...waits, userLimits: firstOf(options, userLimits) };

  if (earlier) checkIsNotHeldByUser(earlier);
  checkWithinUserLimits(options, parent?.run.root.state.userLimits ?? userLimits);
  // A nested run counts against the user's limits as a part of the run above it.
  return {
    ...waits,
    userLimits: parent ? { maxCostUsd: 0 } : userLimits,
    leadLimits: firstOf(options, earlier?.state.leadLimits),
  };
}

/** A retry's spending starts at zero, so without this check a lead could retry to escape the user's pause or limit. */
function checkIsNotHeldByUser(earlier: Run): void {
  const { children, userLimits } = earlier.state;
  if ([...children.values()].some(({ wasPausedByUser }) => wasPausedByUser))
    throw new LanesError(
      "not_allowed",
      `The user had paused run ${earlier.id}, so only the user can continue it.`,
    );
  if (hasReached(earlier, userLimits))
    throw new LanesError(
      "limit",
      `Run ${earlier.id} has reached the user's spending limit. Only the user can continue it, so ask them.`,
    );
}

function firstOf(first: SpendingLimits = {}, second: SpendingLimits = {}): SpendingLimits {
  return {
    maxCostUsd: first.maxCostUsd ?? second.maxCostUsd,
    maxTokens: first.maxTokens ?? second.maxTokens,
  };
}
