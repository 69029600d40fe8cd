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

/** Params that scripts written for pi-subagents use. Ignoring one would skip a check or lift a limit. */
const unsupported = [
  "skill",
  "timeoutMs",
  "toolBudget",
  "outputSchema",
  "output",
  "outputMode",
  "gate",
  "resume",
  "lane",
];

/** A child's params, checked, over the defaults of its run. */
export function parseParams(key: string, given: Json, defaults: ChildDefaults): ChildParams {
  const refuse = (cause: string): LanesError =>
    new LanesError("invalid_params", `Cannot launch "${oneLine(key)}": ${cause}`);

  const checkedKey = childKey.safeParse(key);
  if (!checkedKey.success) throw refuse(`its key ${describeIssues(checkedKey.error)}.`);

  const parsed = childParams.safeParse(given);
  if (parsed.success) {
    checkIsolation(key, { worktree: defaults.worktree, ...parsed.data });
    return { ...defaults, ...parsed.data };
  }

  const [unknown] = parsed.error.issues.flatMap((issue) =>
    issue.code === "unrecognized_keys" ? issue.keys : [],
  );
  if (unknown === undefined) throw refuse(`${describeIssues(parsed.error)}.`);

  throw refuse(
    unsupported.includes(unknown)
      ? `this version does not support the param "${unknown}". Remove it.`
      : `there is no param "${oneLine(unknown)}". ${suggest(unknown, Object.keys(childParams.shape))}`,
  );
}

/** Whoever says where a worktree starts expects one, and must not get a child in the checkout instead. */
export function checkIsolation(key: string, { worktree, baseRef, snapshot }: ChildDefaults): void {
  if (worktree !== undefined || (baseRef === undefined && !snapshot)) return;

  throw new LanesError(
    "invalid_params",
    `Cannot launch "${key}": a ${snapshot ? "snapshot" : "base ref"} needs a worktree. Add "worktree: true" or --worktree.`,
  );
}

/** Leaves out what changes only where a child is shown, or has no effect on it. */
export function fingerprintOf({
  backend: _,
  label: __,
  worktree,
  baseRef,
  snapshot,
  ...work
}: ChildParams): string {
  const isolation = worktree ? { baseRef: baseRef ?? "HEAD", snapshot: snapshot ?? false } : undefined;
  return shortHash(canonicalJson({ ...work, isolation }));
}
