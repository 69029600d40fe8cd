import { isStoreFailure, type Problem, problemOf } from "../../base/errors.ts";
import type { Json } from "../../base/json.ts";
import { oneLine } from "../../base/text.ts";
import { continuation } from "../children/continuation.ts";
import { outcomeOf, type RunState } from "../domain/state.ts";
import type { LaunchCall, RequestCall, ScriptCall } from "../ports/script-engine.ts";
import type { ChildPlan } from "../storage/schemas/plans.ts";
import { type CallContext, type Served, serve } from "./requests.ts";

/** Plans a call's children, or throws an error that the script receives. An adopted child keeps its earlier plan. */
export type Planner = (call: LaunchCall) => Promise<ChildPlan[]>;

/** Resolves once the call is decided or, for a slow call, once it has started. */
export type Dispatch = (call: ScriptCall) => Promise<void>;

/**
 * Decides each call of a script once, and records the decision. `onBlockingError` receives any failure of an
 * asynchronous call that is not the script's fault.
 */
export function callDispatcher(
  context: CallContext,
  plan: Planner,
  onBlockingError: (error: unknown) => void,
): Dispatch {
  const { services, run, signal } = context;

  async function dispatch(call: ScriptCall): Promise<void> {
    if (run.state.decidedCalls.has(call.id)) return;

    try {
      if (call.type === "launch") await launch(call);
      else serveRequest(call);
    } catch (error) {
      refuse(call, error);
    }
  }

  async function launch(call: LaunchCall): Promise<void> {
    const plans = await plan(call);
    const children = plans.filter(({ key }) => !run.state.children.has(key));
    const adopted = plans.filter((plan) => !children.includes(plan)).map(({ key }) => key);

    const unfinished = adopted
      .map((key) => run.child(key))
      .filter((child) => outcomeOf(child) && !child.success);
    const continued = await Promise.all(
      unfinished.map((child) => continuation(services.agent, { run, child })),
    );
    const launched = { ...identify(call), children, adopted: adopted.length > 0 ? adopted : undefined };
    signal.throwIfAborted();
    run.record({ type: "script.launched", ...launched }, ...continued.flat());
  }

  function serveRequest(call: RequestCall): void {
    const served = serve(context, call);

    if (!(served instanceof Promise)) answer(call, served);
    else
      served
        .then(
          (late) => answer(call, late),
          (error: unknown) => refuse(call, error),
        )
        .catch(onBlockingError);
  }

  function answer(call: ScriptCall, { value, sets }: Served): void {
    signal.throwIfAborted();
    run.record({ type: "script.answered", ...identify(call), reply: { value: value as Json }, sets });
  }

  function refuse(call: ScriptCall, error: unknown): void {
    if (signal.aborted || isStoreFailure(error)) throw error;

    const problem = problemOf(error);
    // Otherwise only the result of `runs.lanes` would show the refusal, and a script does not have to return that.
    const stage = call.type === "launch" ? call.children[0]?.stage : undefined;
    const lane = stage?.previous && stage.lane;
    if (lane) run.note(`The lane "${lane}" is blocked. ${problem.message}`);
    run.record({ type: "script.answered", ...identify(call), reply: { problem }, lane });
  }

  return dispatch;
}

function identify(call: ScriptCall): { call: number; signature: string } {
  return { call: call.id, signature: signatureOf(call) };
}

// A script must make the same calls each time that it is replayed. If it does not, for example because an update has
// changed the script engine, the stored outcomes would go to the wrong calls.

/** Describes a call for the journal. Leaves out tasks and values, whose paths may change when the checkout moves. */
function signatureOf(call: ScriptCall): string {
  const named = (name: Json): string => oneLine(JSON.stringify(name) ?? "", 80);

  switch (call.type) {
    case "launch":
      return `a launch of ${call.children.map(({ key }) => key).join(", ")}`;
    case "status":
      return `runs.status(${named(call.target)})`;
    case "steer":
    case "host":
      return `runs.${call.type}(${named(call.key)})`;
    default:
      return `${call.type}(${named(call.name)})`;
  }
}

/** Returns the problem with which the run fails, if one of these calls is not the one that the journal holds. */
export function findDrift({ decidedCalls }: RunState, calls: ScriptCall[]): Problem | undefined {
  for (const call of calls) {
    const [expected, actual] = [decidedCalls.get(call.id), signatureOf(call)];
    if (expected === undefined || expected === actual) continue;
    return {
      code: "script_drifted",
      message: `The script behaved differently when it was replayed. Its call ${call.id} was ${oneLine(expected, 200)}, and is now ${oneLine(actual, 200)}. Retry the run, which reuses the children that have finished.`,
    };
  }
  return undefined;
}
