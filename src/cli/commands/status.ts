import type { Status } from "../../api/methods.ts";
import { questionsOf, questionText } from "../../api/questions.ts";
import type { ChildView, RunDetail } from "../../api/runs.ts";
import { plainText } from "../../base/text.ts";
import { describeLog } from "../../format/events.ts";
import { explainWait } from "../../format/runs.ts";
import { drawRun, drawTree } from "../../format/tree.ts";
import { canvasOf } from "../canvas.ts";
import type { Invocation } from "../invocation.ts";

/** `--json` prints all the lines. */
const shownLogLines = 10;

export async function status(invocation: Invocation, run: string | undefined, limit: number): Promise<void> {
  if (run === undefined) {
    const nothing: Status = { host: null, runs: [], notices: [] };
    const found = (await invocation.connectIfStore()?.call("status", { limit })) ?? nothing;
    invocation.print(found, () => describeProject(found));
  } else {
    const found = await invocation.connectForRun(run).call("run.get", { run });
    invocation.print(found, () => describeDetail(found));
  }
}

function describeProject({ host, runs, notices }: Status): string[] {
  const rows = runs.filter(({ parent }) => !parent).map((run) => drawRun(run, canvasOf(process.stdout)));
  const none = notices.length > 0 ? [] : ['No runs yet. Start one with "pi-lanes run".'];

  return [
    ...notices.map(plainText),
    ...(rows.length > 0 ? rows : none),
    ...(host
      ? [`Hosted by ${host.kind === "window" ? "a VS Code window" : "pi-lanes serve"}, pid ${host.pid}.`]
      : []),
  ];
}

export function describeDetail(run: RunDetail): string[] {
  const remarks = [
    ...run.log.slice(-shownLogLines).map(describeLog),
    ...run.notices,
    ...[run, ...run.nested].flatMap(({ children }) => children.flatMap(remarksOn)),
    ...(run.error ? [run.error] : []),
  ];
  return [...drawTree(run, run.nested, canvasOf(process.stdout)), ...remarks.map(plainText)];
}

function remarksOn({ key, restores, pause, waiting, error, handoff, messages }: ChildView): string[] {
  const asked = questionsOf({ messages }).map((each) => `question ${each.id}: ${questionText(each)}`);
  const restored = restores.map(
    ({ at, reason }) => `restored at ${new Date(at).toLocaleString()}, as ${reason}.`,
  );
  return [
    ...restored,
    pause?.message,
    waiting && explainWait(waiting),
    ...asked,
    error,
    ...(handoff?.notes ?? []),
  ]
    .filter(Boolean)
    .map((text) => `${key}: ${text}`);
}
