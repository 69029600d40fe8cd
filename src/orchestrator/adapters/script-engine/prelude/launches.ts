import type { Problem } from "../../../../base/errors.ts";
import { canonicalJson } from "../../../../base/json.ts";
import type { RequestedChild } from "../../../ports/script-engine.ts";
import type { ChildResult } from "../../../storage/schemas/plans.ts";
import { toJson } from "./json.ts";
import { failure, newPending, type Pending, send, Watched } from "./pending.ts";

export interface Launch extends Pending, PromiseWithResolvers<ChildResult> {
  key: string;
  call: number;
  identity: string;
}

export const launches = new Map<string, Launch>();
const ignoredRefusals: Launch[] = [];
const launchOf = new WeakMap<object, Launch>();

export function requestedChild(key: unknown, params: unknown): RequestedChild {
  if (typeof key !== "string") throw new TypeError(`A child's key must be a string, not ${typeof key}.`);
  return { key, params: toJson(params, `The params of "${key}": params`) };
}

/** Launches a group's children, except those that were launched before. If it throws, it has launched none. */
export function launchGroup(group: RequestedChild[], later: RequestedChild[] = []): Launch[] {
  const keys = new Set<string>();

  for (const child of [...group, ...later]) {
    const { key } = child;
    if (keys.has(key)) throw new Error(`The key "${key}" is in this group twice. Give each child its own.`);
    if ((launches.get(key)?.identity ?? canonicalJson(child)) !== canonicalJson(child))
      throw new Error(`The key "${key}" was already launched with other params. Give this child a new key.`);
    keys.add(key);
  }

  const isFresh = ({ key }: RequestedChild): boolean => !launches.has(key);
  const children = group.filter(isFresh);
  const call = children.length > 0 ? send({ type: "launch", children, later: later.filter(isFresh) }) : 0;

  for (const child of children)
    launches.set(child.key, { key: child.key, call, identity: canonicalJson(child), ...newPending() });
  return group.map(({ key }) => launches.get(key) as Launch);
}

export function run(key: unknown, params: unknown): Promise<ChildResult> {
  const [launch] = launchGroup([requestedChild(key, params)]) as [Launch];

  const succeeded = launch.promise.then((result) => {
    if (result.ok) return result;
    const code = result.terminalOutcome?.reason ?? "child_failed";
    throw failure(launch, { code, message: `Run '${launch.key}' failed: ${result.error}` });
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
  const started = launchGroup(described.map(({ key, ...params }) => requestedChild(key, params))).values();
  const members = items.map((item) => (item instanceof Promise ? launchOf.get(item) : started.next().value));

  const results = Promise.all(members.map((launch, index) => launch?.promise ?? items[index]));
  return Watched.over(
    members.filter((launch) => launch !== undefined),
    results,
  );
}

export function ref(result: unknown): string {
  if (typeof result !== "object" || result === null || result instanceof Promise)
    throw new TypeError("runs.ref takes the result of a child. Await the launch first.");

  const { key = "unknown", runId } = result as Partial<ChildResult>;
  return runId ? `[run ${key}; id=${runId.slice(0, 8)}]` : `[run ${key}]`;
}

export function refs(results: unknown): string {
  if (!Array.isArray(results)) throw new TypeError("runs.refs takes an array of results.");
  return results.map(ref).join("\n");
}

export function settleLaunch(result: ChildResult): void {
  const launch = launches.get(result.key);
  if (!launch) throw new Error(`The script did not launch "${result.key}" again when it was replayed.`);

  // Scripts put a result straight into the text of the next task.
  Object.defineProperty(result, "toString", { value: () => result.output.trim() || ref(result) });
  launch.isPending = false;
  launch.resolve(result);
}

/** Rejects the launches of a refused call. Nothing was started, so their keys can be used again. */
export function refuseLaunches(call: number, problem: Problem): void {
  for (const launch of launches.values()) {
    if (launch.call !== call) continue;
    launches.delete(launch.key);
    if (!launch.isObserved) ignoredRefusals.push(launch);
    launch.reject(failure(launch, problem));
  }
}

export function unobservedKeys(): string[] {
  return [...launches.values(), ...ignoredRefusals]
    .filter(({ isObserved }) => !isObserved)
    .map(({ key }) => key);
}
