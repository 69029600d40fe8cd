import type { Delegator } from "../../api/methods.ts";
import { LanesError } from "../../base/errors.ts";
import { limits } from "../../base/limits.ts";
import { count, oneLine } from "../../base/text.ts";
import type { Settings } from "../../config/settings.ts";
import type { Environment } from "../../platform/environment.ts";
import { currentAttempt } from "../domain/state.ts";
import { predecessorsOf, type Run, type RunChild } from "../state/run.ts";
import type { Runs } from "../state/runs.ts";
import type { Authority, RunSpec } from "../storage/schemas/plans.ts";

const doItYourself = "Do the work yourself.";

/** Returns the child that is starting a run, if any. Throws unless the request comes from that child's running attempt. */
export function parentOf(runs: Runs, delegator: Delegator | undefined): RunChild | undefined {
  if (!delegator || !("parent" in delegator.is)) return undefined;

  const parent = runs.at(delegator.is.parent);
  const { child } = parent;
  const isRunning = child.phase.state !== "settled" && !child.prompt.gated && !child.stop;
  if (isRunning && currentAttempt(child)?.number === delegator.is.parent.attempt) return parent;
  throw new LanesError(
    "already_ended",
    `"${child.plan.key}" has ended, so it cannot delegate. Resume it first.`,
  );
}

/** Returns what a new run may do. Throws if a lead or a child may not delegate at its depth. The user always may. */
export function authorityOf(
  { delegator, env }: { delegator?: Delegator; env: Environment },
  parent: RunChild | undefined,
  settings: Settings,
): Authority {
  const inherited = parent
    ? parent.run.state.spec.authority
    : { maxDepth: depthIn(env) ?? settings.maxSubagentDepth };
  const agent = parent?.child.plan.agent.authority;

  const maxDepth = Math.min(inherited?.maxDepth ?? limits.defaultMaxDepth, agent?.maxDepth ?? Infinity);
  if (delegator && (parent?.run.enclosing().length ?? 0) >= maxDepth) {
    const cause =
      maxDepth === 0
        ? "Delegation is turned off: PI_SUBAGENT_MAX_DEPTH or maxSubagentDepth is 0."
        : `Delegation may go ${count(maxDepth, "level")} deep, and you are at that depth.`;
    throw new LanesError("limit", `${cause} ${doItYourself}`);
  }

  const { allowedAgents: above } = inherited as Authority;
  return {
    maxDepth,
    allowedAgents: agent?.allowedAgents?.filter((name) => above?.includes(name) ?? true) ?? above,
    forbidsGates: delegator && !delegator.mayUseGates,
  };
}

function depthIn({ PI_SUBAGENT_MAX_DEPTH: text = "" }: Environment): number | undefined {
  if (text.trim() === "") return undefined;
  if (/^\s*\d{1,6}\s*$/.test(text)) return Number(text);
  throw new LanesError(
    "invalid_settings",
    `PI_SUBAGENT_MAX_DEPTH is "${oneLine(text)}". Make it a whole number from 0, or unset it.`,
  );
}

export function checkAuthority(
  { authority = {}, parentContext }: Pick<RunSpec, "authority" | "parentContext">,
  request: { agent?: string; hasGate?: boolean; context?: string },
): void {
  const { allowedAgents, forbidsGates } = authority;

  if (request.agent && allowedAgents && !allowedAgents.includes(request.agent)) {
    const others = allowedAgents.length > 0 ? `Use one of: ${allowedAgents.join(", ")}.` : doItYourself;
    throw new LanesError(
      "not_allowed",
      `The agent "${request.agent}" is not among your allowedAgents. ${others}`,
    );
  }
  if (request.hasGate && forbidsGates) {
    throw new LanesError(
      "not_allowed",
      "A gate is a shell command, so only the user or an agent that has bash may set one. Leave it out.",
    );
  }
  if (request.context === "fork" && !parentContext?.conversation) {
    throw new LanesError(
      "invalid_params",
      'There is no conversation to fork: only a lead that has a saved session has one. Use context: "fresh", or --fresh for a template.',
    );
  }
}

/** Throws if there is no room for more children. Nested children count against the limit of every enclosing run. */
export function checkRoom(run: Run, more: number): void {
  for (const each of run.enclosing()) {
    const { maxChildren } = each.state.spec;
    const total = each.family().reduce((sum, { state }) => sum + state.children.size, more);
    if (total <= maxChildren) continue;

    throw new LanesError(
      "limit",
      `This would make ${total} children, and the run's limit is ${maxChildren}. Raise it with --max-children or lanes.maxChildren, up to ${limits.maxChildren}.`,
    );
  }
}

/** Throws unless the child started one of the wanted runs, directly or through nested runs. */
export function checkReach(parent: RunChild | undefined, wanted: Run[]): void {
  const selves = parent ? [parent, ...predecessorsOf(parent)].map(({ child }) => child) : [];
  const isOwn = (run: Run): boolean =>
    run.enclosing().some((each) => each.parent && selves.includes(each.parent.child));
  if (parent && !wanted.some(isOwn))
    throw new LanesError("not_allowed", "This is a run which you did not start. Use only your own runs.");
}
