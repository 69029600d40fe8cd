import type { ErrorCode } from "../../../../protocol/errors.ts";
import { canonicalJson } from "../../../../protocol/json.ts";
import type { Json } from "../../../../protocol/params.ts";
import type { ChildResult, ScriptOutcome } from "../../../store/entries.ts";
import type { LaunchCall } from "../messages.ts";
import { toJson } from "./json.ts";

interface Launch extends PromiseWithResolvers<ChildResult> {
  key: string;
  call: number;
  params: string;
  /** Made at the call, so that a later failure points at the script's own line. */
  site: Error;
  isPending: boolean;
  isObserved: boolean;
}

/** The codes of the errors that we threw into the script, for when it lets one escape. */
export const errorCodes = new WeakMap<object, ErrorCode>();

/** Calls that the host has yet to hear of. */
export const calls: LaunchCall[] = [];
export const launches = new Map<string, Launch>();

const launchOf = new WeakMap<object, Launch>();
let callCount = 0;

function failure({ site }: Launch, code: ErrorCode, message: string): Error {
  const error = Object.assign(new Error(message), { stack: site.stack });
  errorCodes.set(error, code);
  return error;
}

/** `await` bypasses `then` on a plain promise, but not on a subclass. */
class Watched<Value> extends Promise<Value> {
  watched: Launch[] = [];

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  static over<Value>(watched: Launch[], promise: Promise<Value>): Watched<Value> {
    return Object.assign(new Watched<Value>((resolve) => resolve(promise)), { watched });
  }

  // biome-ignore lint/suspicious/noThenProperty: this is a promise
  override then<Fulfilled = Value, Rejected = never>(
    onFulfilled?: ((value: Value) => Fulfilled | PromiseLike<Fulfilled>) | null,
    onRejected?: ((reason: unknown) => Rejected | PromiseLike<Rejected>) | null,
  ): Promise<Fulfilled | Rejected> {
    for (const launch of this.watched) launch.isObserved = true;
    return super.then(onFulfilled, onRejected);
  }
}

/** Starts those of a group that are not the same child as an earlier launch. Throws before it starts any. */
function launchGroup(group: { key: unknown; params: unknown }[]): Launch[] {
  const children = new Map<string, Json>();

  for (const { key, params: given } of group) {
    if (typeof key !== "string") throw new TypeError(`A child's key must be a string, not ${typeof key}.`);
    if (children.has(key))
      throw new Error(`The key "${key}" is in this group twice. Give each child its own.`);

    const params = toJson(given, `The params of "${key}": params`);
    const earlier = launches.get(key);
    if (earlier && earlier.params !== canonicalJson(params)) {
      throw new Error(`The key "${key}" was already launched with other params. Give this child a new key.`);
    }
    children.set(key, params);
  }

  const fresh = [...children].filter(([key]) => !launches.has(key)).map(([key, params]) => ({ key, params }));
  if (fresh.length > 0) calls.push({ id: ++callCount, children: fresh });

  for (const { key, params } of fresh) {
    const state = { call: callCount, site: new Error(), isPending: true, isObserved: false };
    launches.set(key, {
      key,
      params: canonicalJson(params),
      ...state,
      ...Promise.withResolvers<ChildResult>(),
    });
  }
  return [...children.keys()].map((key) => launches.get(key) as Launch);
}

export function run(key: unknown, params: unknown): Promise<ChildResult> {
  const [launch] = launchGroup([{ key, params }]) as [Launch];

  const succeeded = launch.promise.then((result) => {
    if (!result.ok) throw failure(launch, "child_failed", `Run '${launch.key}' failed: ${result.error}`);
    return result;
  });
  const promise = Watched.over([launch], succeeded);
  launchOf.set(promise, launch);
  return promise;
}

export function all(items: unknown): Promise<unknown[]> {
  if (!Array.isArray(items) || items.some((item) => typeof item !== "object" || item === null)) {
    throw new TypeError(
      "runs.all takes an array of { key, agent, task } objects, or of promises from runs.run.",
    );
  }

  const described = items.filter((item) => !(item instanceof Promise));
  const started = launchGroup(described.map(({ key, ...params }) => ({ key, params }))).values();
  const members = items.map((item) => (item instanceof Promise ? launchOf.get(item) : started.next().value));

  const results = Promise.all(members.map((launch, index) => launch?.promise ?? items[index]));
  return Watched.over(
    members.filter((launch) => launch !== undefined),
    results,
  );
}

export function settle(outcome: ScriptOutcome): void {
  if (outcome.type === "result") {
    const launch = launches.get(outcome.result.key);
    if (!launch)
      throw new Error(`The script did not launch "${outcome.result.key}" again when it was replayed.`);

    launch.isPending = false;
    launch.resolve(outcome.result);
    return;
  }

  // Nothing was started, so the keys are free again.
  for (const launch of launches.values()) {
    if (launch.call !== outcome.call) continue;
    launches.delete(launch.key);
    if (!launch.isObserved) ignoredRefusals.push(launch);
    launch.reject(failure(launch, outcome.problem.code, outcome.problem.message));
  }
}

const ignoredRefusals: Launch[] = [];

export function unobservedKeys(): string[] {
  return [...launches.values(), ...ignoredRefusals]
    .filter(({ isObserved }) => !isObserved)
    .map(({ key }) => key);
}
