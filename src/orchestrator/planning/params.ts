import { type ChildDefaults, type ChildParams, childKey, childParams } from "../../api/params.ts";
import { describeIssues, LanesError } from "../../base/errors.ts";
import { canonicalJson, type Json } from "../../base/json.ts";
import { oneLine } from "../../base/text.ts";
import type { LaunchableAgent } from "../../config/agents/definition.ts";
import { idleParams, isParam, objectionTo, worktreeFor } from "../../config/pi-subagents/param-names.ts";
import { shortHash } from "../../platform/project.ts";
import type { Child } from "../domain/state.ts";
import type { RequestedChild } from "../ports/script-engine.ts";
import type { Identity } from "./reuse.ts";

export interface Parsed {
  /** The child's own params, merged over the run's defaults. */
  params: ChildParams;
  own: ChildParams;
  /** Params that were given and have no effect. */
  ignored: string[];
}

export function cannotLaunch(key: string, reason: string, cause?: unknown): LanesError {
  return new LanesError("invalid_params", `Cannot launch "${oneLine(key)}": ${reason}`, cause);
}

export function parseParams({ key, params: given, stage }: RequestedChild, defaults: ChildDefaults): Parsed {
  const refuse = (reason: string): LanesError => cannotLaunch(key, reason);

  const checkedKey = childKey.safeParse(key);
  if (!checkedKey.success) throw refuse(`its key ${describeIssues(checkedKey.error)}.`);
  if (typeof given !== "object" || !given || Array.isArray(given))
    throw refuse("its params must be an object, such as { agent, task }.");

  const fields = Object.entries(translate(given, refuse));
  const objection = fields.map(([name, value]) => objectionTo(name, value)).find(Boolean);
  if (objection) throw refuse(objection);

  const parsed = childParams.safeParse(Object.fromEntries(fields.filter(([name]) => isParam(name))));
  if (!parsed.success) throw refuse(`${describeIssues(parsed.error)}.`);

  const own = parsed.data;
  const mistake = findMistake(own, { key, stage });
  if (mistake) throw refuse(mistake);
  // A child that names another branch cannot also start from the run's snapshot.
  const { snapshot, ...others } = defaults;
  return {
    params: { ...(own.baseRef && own.baseRef !== "HEAD" ? others : defaults), ...own },
    own,
    ignored: fields.map(([name]) => name).filter((name) => idleParams.has(name)),
  };
}

/** Translates pi-subagents' names for params into ours. */
function translate(given: Record<string, Json>, refuse: (cause: string) => Error): Record<string, Json> {
  const { maxRuntimeMs, isolation, ...params } = given;
  const worktree = worktreeFor(isolation) as Json | undefined;

  for (const [alias, name, value] of [
    ["maxRuntimeMs", "timeoutMs", maxRuntimeMs],
    ["isolation", "worktree", worktree],
  ] as const) {
    if (value === undefined) continue;
    if ((params[name] ?? value) !== value) throw refuse(`${alias} and ${name} disagree. Keep only ${name}.`);
    params[name] = value;
  }
  return params;
}

function findMistake(
  { agent, resume, lane }: ChildParams,
  { key, stage }: Omit<RequestedChild, "params">,
): string | undefined {
  if (!agent && !resume) return "agent: must name an agent, such as worker.";
  if (agent && resume) return "a resumed child keeps its agent. Give either agent or resume.";
  if (resume === "previous" && !stage?.previous)
    return 'resume: "previous" needs a stage before it in a lane. Elsewhere, give a runId.';
  if (resume && resume !== "previous" && stage)
    return 'in a lane, resume must be "previous". Resume other children with runs.run.';
  return lane && lane.key !== key ? `lane.key is "${lane.key}", and must be the child's own key.` : undefined;
}

/** Throws if a base ref or a snapshot is given without `worktree`. That caller does not expect work in the checkout. */
export function checkIsolation(
  key: string,
  { worktree, baseRef, snapshot }: Pick<ChildDefaults, "worktree" | "baseRef" | "snapshot">,
): void {
  if (worktree !== undefined || (baseRef === undefined && !snapshot)) return;
  const subject = snapshot ? "snapshot" : "base ref";
  throw cannotLaunch(key, `a ${subject} needs a worktree. Add "worktree: true" or --worktree.`);
}

export function identityOf(
  parsed: Parsed,
  earlier: Child | undefined,
  agent: LaunchableAgent | undefined,
): Identity {
  const { params } = parsed;
  const deadlines = { timeoutMs: undefined, toolTimeoutMs: undefined };
  // An update that rewords one of our prompts must not make a retry pay for finished children again.
  const profile = agent && { ...agent.profile, ...(agent.hasPackagedPrompt && { systemPrompt: undefined }) };

  return {
    fingerprint: fingerprintOf(parsed, earlier),
    fingerprintWith: (gate) => fingerprintOf({ ...parsed, params: { ...params, gate } }, earlier),
    agent: agent && {
      digest: shortHash(canonicalJson({ ...agent, profile, options: { ...agent.options, ...deadlines } })),
      profile: { ...profile, thinking: params.thinking ?? agent.profile.thinking },
    },
  };
}

/**
 * Hashes the params that affect a child's work. Display options are left out, and so are timeouts, which a successful
 * child has met. `earlier` is the child that this one continues, or follows in a lane.
 */
function fingerprintOf({ params, own }: Parsed, earlier: Child | undefined): string {
  const { backend, label, lane, timeoutMs, toolTimeoutMs, worktree, baseRef, snapshot, ...work } = params;
  const isolation = worktree ? { baseRef: baseRef ?? "HEAD", snapshot: snapshot ?? false } : undefined;
  const after = earlier && {
    id: earlier.plan.id,
    // Stored fingerprints were computed with this name.
    brief: earlier.prompt.number,
    staysOut: own.worktree === false,
  };

  return shortHash(canonicalJson({ ...work, isolation, after }));
}
