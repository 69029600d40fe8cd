import type { RunDetail } from "../api/runs.ts";
import { hasCode } from "../base/errors.ts";
import { onlyMatch } from "../base/prefix.ts";
import { nameSome } from "../base/text.ts";
import { usageError } from "./arguments.ts";
import { actionExample, type ToolCall } from "./call.ts";
import type { Caller } from "./caller.ts";

type Child = RunDetail["children"][number];

/** The run, and possibly the child, that an action applies to. */
interface Target {
  run: RunDetail;
  /** The id of the caller's own run: either `run` itself, or the run that `run` is nested in. */
  own: string;
  child?: Child;
}

/** Fetches runs that the caller has started, newest first. Missing and damaged runs are left out. */
export async function ownRuns({ registry, watcher }: Caller, ids = registry.all): Promise<RunDetail[]> {
  const fetchRun = (run: string): Promise<RunDetail | undefined> =>
    watcher.call("run.get", { run }).catch((error: unknown) => {
      if (hasCode(error, "not_found", "record_damaged")) return undefined;
      throw error;
    });
  return (await Promise.all(ids.map(fetchRun))).filter((run) => run !== undefined).reverse();
}

/** Finds the target of a call. Its `id` is the id of a run, or a child's `runId`, which ends in the id of its run. */
export async function findTarget(caller: Caller, { action = "", id, key, index }: ToolCall): Promise<Target> {
  if (!id) throw usageError("id is missing: name the run.", actionExample(action));

  const found = await findRun(caller, id.trim().replace(/^[0-9a-f-]{23}-/, ""));
  const child = found.run.children.find((each, place) =>
    key === undefined ? each.runId === id || place === index : each.key === key,
  );
  if (child || (key ?? index) === undefined) return { ...found, child };
  throw new Error(`Run ${found.run.id} has no such child. ${listChildren(found.run)}`);
}

/** Finds a run that the caller started, or a run nested in such a run, by the start of its id. */
async function findRun(caller: Caller, prefix: string): Promise<Target> {
  const matches = (id: string): boolean => id.startsWith(prefix);
  const direct = await ownRuns(caller, caller.registry.all.filter(matches));
  const own = direct.length > 0 ? direct : await ownRuns(caller);
  const found = own.flatMap((root) =>
    [root, ...root.nested].filter(({ id }) => matches(id)).map(({ id }) => ({ id, root })),
  );

  const advice = `The runs that you have started: ${nameSome(own.map(({ id }) => id)) || "none"}.`;
  const { id, root } = onlyMatch(found, { kind: "run", typed: prefix, advice });
  return { run: id === root.id ? root : await caller.watcher.call("run.get", { run: id }), own: root.id };
}

/** Returns the child that the call names. If the call names none, returns the only child that fits. */
export function chooseChild({ run, child }: Target, call: ToolCall, fits: (child: Child) => unknown): Child {
  if (child) return child;
  const [only, other] = run.children.length === 1 ? run.children : run.children.filter(fits);
  if (only && !other) return only;

  const fields = `, key: "${only?.key ?? "api"}"${call.message ? ", message" : ""}`;
  const cause = `key is missing: name a child of run ${run.id}. ${listChildren(run)}`;
  throw usageError(cause, actionExample(call.action ?? "", fields));
}

function listChildren({ children }: RunDetail): string {
  const keys = children.map(({ key }) => key);
  return `Its children: ${nameSome(keys, 30) || "none"}.`;
}
