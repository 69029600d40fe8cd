import type { ScriptLog } from "../../../../api/runs.ts";
import type { ErrorCode } from "../../../../base/errors.ts";
import { limits } from "../../../../base/limits.ts";
import {
  outOfMemory,
  type ScriptEnd,
  type ScriptInput,
  type ScriptStep,
} from "../../../ports/script-engine.ts";
import { clock, makeDeterministic } from "./determinism.ts";
import { deepFreeze, toJson } from "./json.ts";
import { lanes } from "./lanes.ts";
import { all, launches, ref, refs, refuseLaunches, run, settleLaunch, unobservedKeys } from "./launches.ts";
import { calls, errorCodes, type Pending } from "./pending.ts";
import { host, requests, settleRequest, state, status, steer } from "./requests.ts";

// This folder runs inside QuickJS, before the script. It is given no host function: JSON text goes in
// through `accept` and comes out through `drain`, which the script cannot reach.

const { parse, stringify } = JSON;
const log: ScriptLog[] = [];
const logged = { lines: 0, characters: 0 };
let end: ScriptEnd | undefined;
let missedGoal: string | undefined;

function write(line: ScriptLog): void {
  logged.lines++;
  logged.characters += stringify(line).length;

  if (logged.lines > limits.scriptLogLines || logged.characters > limits.scriptLogCharacters) {
    throw new RangeError(
      "emit and console are over their limit of 10,000 lines or 4 MiB in one run. Log less.",
    );
  }
  log.push(line);
}

function describe(value: unknown): string {
  try {
    return typeof value === "object" && !(value instanceof Error) ? stringify(value) : String(value);
  } catch {
    // The value has a cycle. A log line must not fail the run for that.
    return String(value);
  }
}

function fail(code: ErrorCode, message: string, stack?: string): void {
  end = { state: "failed", problem: { code, message }, stack };
}

function failWith(error: unknown): void {
  // QuickJS throws `null` when it lacks even the memory for an error.
  if (error === null || (error instanceof Error && error.message === "out of memory")) {
    end = { state: "failed", problem: outOfMemory };
  } else if (error instanceof ReferenceError && error.message === "'state' is not defined") {
    const message = "The script uses state, which needs a mission. Run it without --no-mission.";
    fail("script_failed", message, error.stack);
  } else if (error instanceof Error) {
    const code = errorCodes.get(error);
    const message = code || error.name === "Error" ? error.message : String(error);
    fail(code ?? "script_failed", message, error.stack);
  } else {
    fail("script_failed", `The script threw ${describe(error)}`);
  }
}

function finish(value: unknown): void {
  end = { state: "complete", result: toJson(value, "The script's result"), failure: missedGoal };
}

/** Implements `runs.fail`. The run fails with this message, and the script still returns its result. */
function missGoal(message: unknown): void {
  if (typeof message !== "string" || message.trim() === "")
    throw new TypeError("runs.fail takes a message that says why the run has failed.");
  missedGoal = message.slice(0, limits.childMessageCharacters);
}

/** Fails the run if a call was not awaited. An unsent launch comes from a function that the script did not await. */
function checkAllWasAwaited(): void {
  const unsent = calls.flatMap((call) => (call.type === "launch" ? call.children.map(({ key }) => key) : []));
  const ignored = [...requests.values()].filter(({ isObserved }) => !isObserved);
  const titles = [
    ...[...new Set([...unobservedKeys(), ...unsent])].map((key) => `"${key}"`),
    ...ignored.flatMap(({ title }) => title ?? []),
  ];

  const error = ignored.find((request) => request.error)?.error;
  if (titles.length > 0)
    fail(
      "script_failed",
      `The script ended without awaiting ${titles.join(", ")}. Await every launch and steer.`,
    );
  else if (error) failWith(error);
}

function isAnyAwaited(all: Iterable<Pending>): boolean {
  for (const { isPending, isObserved } of all) if (isPending && isObserved) return true;
  return false;
}

export function accept(text: string, script: () => Promise<unknown>): void {
  const input = parse(text) as ScriptInput;
  clock.now = input.at;

  if (input.type === "start") start(input, script);
  else if (input.type === "result") settleLaunch(input.result);
  else if (!settleRequest(input.call, input.reply) && input.reply.problem)
    refuseLaunches(input.call, input.reply.problem);
}

function start(input: ScriptInput & { type: "start" }, script: () => Promise<unknown>): void {
  const levels = ["log", "info", "warn", "error", "debug"];
  const logger =
    (level: string) =>
    (...values: unknown[]) =>
      write({ kind: "console", level, text: values.map(describe).join(" ") });

  makeDeterministic(input.seed);
  Object.assign(globalThis, {
    runs: Object.freeze({ run, all, lanes, steer, status, ref, refs, host, fail: missGoal }),
    ...(input.hasState && { state }),
    args: deepFreeze(input.args),
    emit: (value: unknown) => write({ kind: "emit", value: toJson(value, "The emitted value") }),
    console: Object.fromEntries(levels.map((level) => [level, logger(level)])),
  });
  script().then(finish).catch(failWith);
}

/** Returns the script's next step. The engine calls this when the script can do nothing more without an input. */
export function drain(): string {
  if (end?.state === "complete") checkAllWasAwaited();
  if (!end && !isAnyAwaited(requests.values()) && !isAnyAwaited(launches.values())) {
    fail(
      "script_failed",
      "The script awaits something that can never settle. Await only the promises that runs and state return.",
    );
  }

  // A pending steer or change of state must settle before the run ends.
  const isHeldBack = end?.state === "complete" && [...requests.values()].some(({ isPending }) => isPending);
  const step: ScriptStep = { calls: calls.splice(0), log: log.splice(0), end: isHeldBack ? undefined : end };
  return stringify(step);
}
