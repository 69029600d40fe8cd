import type { Json } from "../../../../base/json.ts";
import type { ScriptRequest } from "../../../ports/script-engine.ts";
import type { Reply } from "../../../storage/schemas/entries.ts";
import { toJson } from "./json.ts";
import { failure, newPending, type Pending, send, Watched } from "./pending.ts";

interface Asked extends Pending, PromiseWithResolvers<Json | undefined> {
  /** How it is named if the script never observes it. Absent where that is no fault. */
  title?: string;
  error?: Error;
}

/** By call. One that is settled stays only while it may still turn out to have been ignored. */
export const requests = new Map<number, Asked>();

function ask(request: ScriptRequest, title?: string): Promise<Json | undefined> {
  const asked = { title, ...newPending<Json | undefined>() };
  requests.set(send(request), asked);
  return Watched.over([asked], asked.promise);
}

export function steer(key: unknown, message: unknown, options: unknown = {}): Promise<unknown> {
  const given = {
    key: toJson(key, "The key"),
    message: toJson(message, "The message"),
    options: toJson(options, "options"),
  };
  return ask({ type: "steer", ...given }, `the steer of "${key}"`);
}

export function status(target: unknown): Promise<unknown> {
  return ask({ type: "status", target: toJson(target, "The key") });
}

export function host(key: unknown, params: unknown): Promise<unknown> {
  return ask(
    { type: "host", key: toJson(key, "The key"), params: toJson(params, "params") },
    `the command "${key}"`,
  );
}

export const state = Object.freeze({
  get: (name: unknown) => ask({ type: "state.get", name: toJson(name, "The key") }),
  set: (name: unknown, value: unknown) =>
    ask({
      type: "state.set",
      name: toJson(name, "The key"),
      value: toJson(value, `The state "${name}": value`),
    }),
});

/** Returns whether the call was a request. */
export function settleRequest(call: number, { value, problem }: Reply): boolean {
  const asked = requests.get(call);
  if (!asked) return false;

  asked.isPending = false;
  asked.error = problem && failure(asked, problem);
  if (asked.isObserved || !(asked.title || asked.error)) requests.delete(call);

  if (asked.error) asked.reject(asked.error);
  else asked.resolve(value);
  return true;
}
