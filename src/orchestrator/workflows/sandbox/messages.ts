import type { Problem } from "../../../protocol/errors.ts";
import type { Json } from "../../../protocol/params.ts";
import type { ScriptLog } from "../../../protocol/runs.ts";
import type { ScriptOutcome } from "../../store/entries.ts";

// A script is a pure function from a list of inputs to a list of steps. Replay rests on that.

export type Input =
  | { type: "start"; at: number; script: string; args: Record<string, Json>; seed: number }
  | { type: "outcome"; at: number; outcome: ScriptOutcome };

/** A call of `runs.run` or `runs.all`: children that are admitted or refused together. */
export interface LaunchCall {
  id: number;
  children: { key: string; params: Json }[];
}

export type ScriptEnd =
  { state: "complete"; result: Json } | { state: "failed"; problem: Problem; stack?: string };

/** All that a script did between one input and the point where it needs the next. */
export interface Step {
  calls: LaunchCall[];
  log: ScriptLog[];
  end?: ScriptEnd;
}

/** The script's name in stack traces. */
export const scriptFile = "workflow.js";

export const outOfMemory: Problem = {
  code: "limit",
  message: "The script used more than its 128 MiB of memory. Keep less of each result.",
};
