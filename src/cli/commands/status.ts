import type { Status } from "../../protocol/api.ts";
import { hasStore } from "../../protocol/project.ts";
import type { ChildView, RunDetail } from "../../protocol/runs.ts";
import { plainText } from "../../protocol/wording.ts";
import type { Invocation } from "../invocation.ts";
import { TreeDrawing } from "../tree.ts";

export async function status(
  invocation: Invocation,
  run: string | undefined,
  limit: number,
): Promise<number> {
  if (run === undefined) {
    const nothing: Status = { host: null, runs: [], notices: [] };
    const found = hasStore(invocation.project)
      ? await invocation.connect().call("status", { limit })
      : nothing;
    invocation.answer(found, () => describeProject(found));
  } else {
    invocation.requireRuns(run);
    const found = await invocation.connect().call("run.get", { run });
    invocation.answer(found, () => describeDetail(found));
  }
  return 0;
}

function describeProject({ host, runs, notices }: Status): string[] {
  const drawing = new TreeDrawing(process.stdout);
  const none = notices.length > 0 ? [] : ['No runs yet. Start one with "pi-lanes run".'];

  return [
    ...notices.map(plainText),
    ...(runs.length > 0 ? runs.map((run) => drawing.runRow(run)) : none),
    ...(host
      ? [`Hosted by ${host.kind === "window" ? "a VS Code window" : "pi-lanes serve"}, pid ${host.pid}.`]
      : []),
  ];
}

export function describeDetail(run: RunDetail): string[] {
  const remarks = [...run.notices, ...run.children.flatMap(remarksOn), ...(run.error ? [run.error] : [])];
  return [...new TreeDrawing(process.stdout).tree(run), ...remarks.map(plainText)];
}

function remarksOn({ key, restores, pause, error, handoff }: ChildView): string[] {
  const restored = restores.map(
    ({ at, reason }) => `restored at ${new Date(at).toLocaleString()}, as ${reason}.`,
  );
  return [...restored, pause?.message, error, ...(handoff?.notes ?? [])]
    .filter(Boolean)
    .map((text) => `${key}: ${text}`);
}
