import type { Problem } from "../../base/errors.ts";
import type { Json } from "../../base/json.ts";
import { oneLine } from "../../base/text.ts";
import type { RunState } from "../domain/state.ts";
import type { ScriptCall } from "../ports/script-engine.ts";

// A script must make the same calls each time that it is replayed. If it does not, for example because an update has
// changed the script engine, the stored outcomes would go to the wrong calls.

/** Describes a call for the journal. Leaves out tasks and values, whose paths may change when the checkout moves. */
export function signatureOf(call: ScriptCall): string {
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
