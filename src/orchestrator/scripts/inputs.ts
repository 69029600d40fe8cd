import type { RunState } from "../domain/state.ts";
import type { ScriptInput } from "../ports/script-engine.ts";
import type { Reply } from "../storage/schemas/entries.ts";

// Builds the input that a script receives for each part of its run's history.

export function startInput({ spec, startedAt }: RunState): ScriptInput {
  const { script, args, seed, mission } = spec;
  return { type: "start", at: startedAt, script, args, seed, hasState: mission !== undefined };
}

export function inputFor({ replies }: RunState, { at, outcome }: RunState["received"][number]): ScriptInput {
  return outcome.type === "result"
    ? { type: "result", at, result: outcome.result }
    : { type: "reply", at, call: outcome.call, reply: replies.get(outcome.call)?.reply as Reply };
}
