import { legacyAdvice } from "../../checks/legacy.ts";
import { suggest } from "../../checks/nearest.ts";
import { LanesError } from "../../protocol/errors.ts";
import { canonicalJson } from "../../protocol/json.ts";
import {
  type ChildDefaults,
  type ChildParams,
  childKey,
  childParams,
  describeIssues,
  type Json,
} from "../../protocol/params.ts";
import { shortHash } from "../../protocol/project.ts";
import { oneLine } from "../../protocol/wording.ts";
import { asksForAcceptance } from "../agents/definition.ts";
import type { Child } from "../store/state.ts";
import type { Launching } from "./sandbox/messages.ts";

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
const idleParams = new Set([
  ...[
    "async",
    "foregroundOnly",
    "fast",
    "control",
    "checkpointBeforeDeadlineMs",
    "intercomBridge",
    "agentContract",
  ],
  ...[
    "phase",
    "as",
    "progress",
    "includeProgress",
    "chatProgress",
    "artifacts",
    "share",
    "sessionDir",
    "preflight",
  ],
  ...["mission", "missionId"],
]);

export interface Parsed {
  /** Over the defaults of the run. */
  params: ChildParams;
  own: ChildParams;
  /** Params that were given and have no effect. */
  idle: string[];
}

export function parseParams({ key, params: given, stage }: Launching, defaults: ChildDefaults): Parsed {
  const refuse = (cause: string): LanesError =>
    new LanesError("invalid_params", `Cannot launch "${oneLine(key)}": ${cause}`);

  const checkedKey = childKey.safeParse(key);
  if (!checkedKey.success) throw refuse(`its key ${describeIssues(checkedKey.error)}.`);
  if (typeof given !== "object" || !given || Array.isArray(given))
    throw refuse("its params must be an object, such as { agent, task }.");

  const fields = Object.entries(translate(given, refuse));
  const [unknown] =
    fields.find(([name]) => !Object.hasOwn(childParams.shape, name) && !idleParams.has(name)) ?? [];
  if (unknown !== undefined) throw refuse(whyUnknown(unknown));

  const parsed = childParams.safeParse(Object.fromEntries(fields.filter(([name]) => !idleParams.has(name))));
  if (!parsed.success) throw refuse(`${describeIssues(parsed.error)}.`);

  const own = parsed.data;
  const fault = faultOf(own, { key, stage });
  if (fault) throw refuse(fault);
  return {
    params: { ...defaults, ...own },
    own,
    idle: fields.map(([name]) => name).filter((name) => idleParams.has(name)),
  };
}

/** Takes pi-subagents' other names for a param, and drops the values by which one asks for nothing. */
function translate(given: Record<string, Json>, refuse: (cause: string) => Error): Record<string, Json> {
  const { maxRuntimeMs, isolation, ...params } = given;
  const worktree = isolation === "worktree" || (isolation === "none" ? false : isolation);

  for (const [alias, name, value] of [
    ["maxRuntimeMs", "timeoutMs", maxRuntimeMs],
    ["isolation", "worktree", worktree],
  ] as const) {
    if (value === undefined) continue;
    if ((params[name] ?? value) !== value) throw refuse(`${alias} and ${name} disagree. Keep only ${name}.`);
    params[name] = value;
  }

  if (!asksForAcceptance(params.acceptance)) delete params.acceptance;
  if (params.agentScope === "both") delete params.agentScope;
  if (!params.clarify) delete params.clarify;
  return params;
}

function whyUnknown(name: string): string {
  const advice = refused.get(name);
  if (advice)
    return `Pi Lanes does not have the param "${name}", and to ignore it would skip a check or lift a limit. ${advice}`;
  return (
    legacyAdvice(name) ??
    `there is no param "${oneLine(name)}". ${suggest(name, Object.keys(childParams.shape))}`
  );
}

function faultOf(
  { agent, resume, lane }: ChildParams,
  { key, stage }: Omit<Launching, "params">,
): string | undefined {
  if (!agent && !resume) return "agent: must name an agent, such as worker.";
  if (agent && resume) return "a resumed child keeps its agent. Give either agent or resume.";
  if (resume === "previous" && !stage?.previous)
    return 'resume: "previous" needs a stage before it in a lane. Elsewhere, give a runId.';
  if (resume && resume !== "previous" && stage)
    return 'in a lane, resume must be "previous". Resume other children with runs.run.';
  return lane && lane.key !== key ? `lane.key is "${lane.key}", and must be the child's own key.` : undefined;
}

/** Whoever says where a worktree starts expects one, and must not get a child in the checkout instead. */
export function checkIsolation(
  key: string,
  { worktree, baseRef, snapshot }: Pick<ChildDefaults, "worktree" | "baseRef" | "snapshot">,
): void {
  if (worktree !== undefined || (baseRef === undefined && !snapshot)) return;

  throw new LanesError(
    "invalid_params",
    `Cannot launch "${key}": a ${snapshot ? "snapshot" : "base ref"} needs a worktree. Add "worktree: true" or --worktree.`,
  );
}

/**
 * Leaves out what changes only how a child is shown, and deadlines, which one that succeeded has met. `earlier` is
 * the child that it continues, or follows in a lane.
 */
export function fingerprintOf({ params, own }: Parsed, earlier: Child | undefined): string {
  const { backend, label, lane, timeoutMs, toolTimeoutMs, worktree, baseRef, snapshot, ...work } = params;
  const isolation = worktree ? { baseRef: baseRef ?? "HEAD", snapshot: snapshot ?? false } : undefined;
  const after = earlier && {
    id: earlier.plan.id,
    brief: earlier.brief.number,
    staysOut: own.worktree === false,
  };

  return shortHash(canonicalJson({ ...work, isolation, after }));
}
