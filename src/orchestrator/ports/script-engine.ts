import type { ScriptLog } from "../../api/runs.ts";
import type { Problem } from "../../base/errors.ts";
import type { Json } from "../../base/json.ts";
import type { Reply } from "../storage/schemas/entries.ts";
import type { ChildResult, Stage } from "../storage/schemas/plans.ts";

// A script is a pure function from a list of inputs to a list of steps. Replay depends on that.

export type ScriptInput =
  | { type: "start"; at: number; script: string; args: Record<string, Json>; seed: number; hasState: boolean }
  | { type: "result"; at: number; result: ChildResult }
  | { type: "reply"; at: number; call: number; reply: Reply };

export interface RequestedChild {
  key: string;
  params: Json;
  stage?: Stage;
}

/** A request for children that are either all launched or all refused. */
export interface LaunchCall {
  type: "launch";
  id: number;
  children: RequestedChild[];
  /** The later stages of the same lanes. They are checked now and launched later. */
  later?: RequestedChild[];
}

/** Any call other than a launch. Its fields come from the script and have not been validated. */
export type ScriptRequest =
  | { type: "steer"; key: Json; message: Json; options: Json }
  | { type: "status"; target: Json }
  | { type: "host"; key: Json; params: Json }
  | { type: "state.get"; name: Json }
  | { type: "state.set"; name: Json; value: Json };

export type RequestCall = ScriptRequest & { id: number };
export type ScriptCall = LaunchCall | RequestCall;

export type ScriptEnd =
  /** With a `failure`, the script has said that it missed its goal. */
  | { state: "complete"; result: Json; failure?: string }
  | { state: "failed"; problem: Problem; stack?: string };

/** Everything that a script did between one input and the point where it needs the next. */
export interface ScriptStep {
  calls: ScriptCall[];
  log: ScriptLog[];
  end?: ScriptEnd;
}

/** The script's name in stack traces. */
export const scriptFile = "workflow.js";

export const outOfMemory: Problem = {
  code: "limit",
  message: "The script used more than its 128 MiB of memory. Keep less of each result.",
};

/** One running script. The real adapter gives it a separate thread, and the simulator does not. */
export interface RunningScript {
  /** Runs the script until it needs another input. A script that breaks a limit ends in this step. */
  step(input: ScriptInput, cancel: AbortSignal): Promise<ScriptStep>;
  close(): Promise<void>;
}
