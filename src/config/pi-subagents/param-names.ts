import { childParams } from "../../api/params.ts";
import { suggest } from "../../base/suggestions.ts";
import { oneLine } from "../../base/text.ts";
import { legacyAdvice } from "./removed-features.ts";

// What becomes of each param that a script may give a child.

/** Params of pi-subagents that we lack, and that it would skip a check or lift a limit to ignore. */
const refused = new Map([
  ["acceptance", 'Use gate: "npm test" for a command, and a reviewer for the rest.'],
  ["usageBudget", "Set it on the run, with --usage-budget."],
  ["maxOutput", 'Use output with outputMode: "file-only".'],
  ["concurrency", "Set it on the run, with --concurrency."],
  ...[
    "machine",
    "machineCwd",
    "requireLauncher",
    "capabilityCeiling",
    "extensionBindings",
    "agentScope",
    "clarify",
  ].map((name) => [name, "Remove it."] as const),
]);

/** Those that change only how pi-subagents shows, stores or schedules a child. */
export const idleParams = new Set([
  "async",
  "foregroundOnly",
  "fast",
  "control",
  "checkpointBeforeDeadlineMs",
  "intercomBridge",
  "agentContract",
  "phase",
  "as",
  "progress",
  "includeProgress",
  "chatProgress",
  "artifacts",
  "share",
  "sessionDir",
  "preflight",
  "mission",
  "missionId",
]);

const otherNames = ["maxRuntimeMs", "isolation"];

export function isParam(name: string): boolean {
  return Object.hasOwn(childParams.shape, name);
}

/** Why a child cannot have this param. A value that is `undefined` is not known yet. */
export function objectionTo(name: string, value: unknown): string | undefined {
  if (isParam(name) || idleParams.has(name) || otherNames.includes(name)) return undefined;

  const advice = refused.get(name);
  if (!advice)
    return (
      legacyAdvice(name) ??
      `Pi Lanes has no param "${oneLine(name)}". ${suggest(name, Object.keys(childParams.shape))}`
    );

  return asksForSomething(name, value)
    ? `Pi Lanes has no param "${name}", and to ignore it would skip a check or lift a limit. ${advice}`
    : undefined;
}

function asksForSomething(name: string, value: unknown): boolean {
  if (name === "acceptance") return asksForAcceptance(value);
  if (name === "clarify") return Boolean(value);
  return value !== undefined && !(name === "agentScope" && value === "both");
}

/** Whether an `acceptance` of pi-subagents asks for any check. */
export function asksForAcceptance(acceptance: unknown): boolean {
  const {
    level,
    reason: _,
    ...more
  } = (typeof acceptance === "object" ? (acceptance ?? {}) : { level: acceptance }) as Record<
    string,
    unknown
  >;
  return (Boolean(level) && level !== "none" && level !== "auto") || Object.keys(more).length > 0;
}

/** The `worktree` that pi-subagents' `isolation` stands for. What is neither of its words is left to be refused. */
export function worktreeFor(isolation: unknown): unknown {
  return isolation === "worktree" || (isolation === "none" ? false : isolation);
}
