import { childParams } from "../../api/params.ts";
import { suggest } from "../../base/suggestions.ts";
import { oneLine } from "../../base/text.ts";
import { legacyAdvice } from "./removed-features.ts";

// Decides whether each param that a script gives a child is accepted, ignored or refused.

/** Params of pi-subagents that Pi Lanes lacks. Ignoring one of them would skip a check or lift a limit. */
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

/** Params that we ignore. They change only how pi-subagents shows, stores or schedules a child. */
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

/** Returns why a child cannot have this param, if it cannot. `undefined` stands for a value that is not known yet. */
export function objectionTo(name: string, value: unknown): string | undefined {
  if (isParam(name) || idleParams.has(name) || otherNames.includes(name)) return undefined;

  const advice = refused.get(name);
  if (!advice)
    return (
      legacyAdvice(name) ??
      `Pi Lanes has no param "${oneLine(name)}". ${suggest(name, Object.keys(childParams.shape))}`
    );

  return asksForSomething(name, value)
    ? `Pi Lanes has no param "${name}", and ignoring it would skip a check or lift a limit. ${advice}`
    : undefined;
}

function asksForSomething(name: string, value: unknown): boolean {
  if (name === "acceptance") return asksForAcceptance(value);
  if (name === "clarify") return Boolean(value);
  return value !== undefined && !(name === "agentScope" && value === "both");
}

export function asksForAcceptance(acceptance: unknown): boolean {
  const fields = typeof acceptance === "object" ? (acceptance ?? {}) : { level: acceptance };
  const { level, reason: _, ...more } = fields as Record<string, unknown>;
  return (Boolean(level) && level !== "none" && level !== "auto") || Object.keys(more).length > 0;
}

/** Returns the `worktree` value that `isolation` means. Any other value is returned as it is, for validation. */
export function worktreeFor(isolation: unknown): unknown {
  return isolation === "worktree" || (isolation === "none" ? false : isolation);
}
