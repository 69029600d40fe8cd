import type { ChildView, RunDetail } from "../../api/runs.ts";
import { nameSome } from "../../base/text.ts";
import { miscall } from "../loose.ts";
import { actionExample, type ToolCall } from "./call.ts";
import type { Delegation } from "./delegation.ts";

// Which run and child an action is meant for.

export interface Subject {
  run: RunDetail;
  /** The id of the run of ours that it is, or is nested in. */
  own: string;
  child?: ChildView;
}

/** `id` is a run's, or a child's own `runId`, which ends in its run's. */
export async function subjectOf(
  delegation: Delegation,
  { action = "", id, key, index }: ToolCall,
): Promise<Subject> {
  if (!id) throw miscall("id is missing: name the run.", actionExample(action));

  const found = await delegation.find(id.trim().replace(/^[0-9a-f-]{23}-/, ""));
  const { children } = found.run;
  const child = children.find((each, place) =>
    key === undefined ? each.runId === id || place === index : each.key === key,
  );
  if (child || (key ?? index) === undefined) return { ...found, child };
  throw new Error(`Run ${found.run.id} has no such child. Its children: ${keysOf(children)}.`);
}

/** The one that was named, or else the only one that it can be. */
export function childOf(
  { run, child }: Subject,
  call: ToolCall,
  fits: (child: ChildView) => unknown = () => true,
): ChildView {
  const [only, other] = run.children.length === 1 ? run.children : run.children.filter(fits);
  if (child ?? (only && !other)) return child ?? (only as ChildView);

  const example = actionExample(
    call.action ?? "",
    `, key: "${only?.key ?? "api"}"${call.message ? ", message" : ""}`,
  );
  throw miscall(
    `key is missing: name a child of run ${run.id}. Its children: ${keysOf(run.children)}.`,
    example,
  );
}

function keysOf(children: ChildView[]): string {
  return (
    nameSome(
      children.map(({ key }) => key),
      30,
    ) || "none"
  );
}
