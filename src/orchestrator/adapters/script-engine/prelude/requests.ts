import type { Json } from "../../../../base/json.ts";
import type { ScriptRequest } from "../../../ports/script-engine.ts";
import type { Reply } from "../../../storage/schemas/entries.ts";
import { toJson } from "./json.ts";
import { failure, newPending, type Pending, send, Watched } from "./pending.ts";

interface PendingRequest extends Pending, PromiseWithResolvers<Json | undefined> {
  /** The request's name in the error if the script never awaits it. Absent if it need not be awaited. */
  title?: string;
  error?: Error;
}

/** The requests by call id. A settled request stays only while it may still be reported as not awaited. */
export const requests = new Map<number, PendingRequest>();

function ask(request: ScriptRequest, title?: string): Promise<Json | undefined> {
  const pending = { title, ...newPending<Json | undefined>() };
  requests.set(send(request), pending);
  return Watched.over([pending], pending.promise);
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

/** Settles a request, and returns false if the call was not a request. */
export function settleRequest(call: number, { value, problem }: Reply): boolean {
  const pending = requests.get(call);
  if (!pending) return false;

  pending.isPending = false;
  pending.error = problem && failure(pending, problem);
  if (pending.isObserved || !(pending.title || pending.error)) requests.delete(call);

  if (pending.error) pending.reject(pending.error);
  else pending.resolve(value);
  return true;
}
