import * as vscode from "vscode";
import { type ChildView, hasEnded, type RunDetail } from "../../api/runs.ts";
import { plainText } from "../../base/text.ts";
import { childTitle, resultText } from "../../format/runs.ts";
import { scheduleText } from "../../format/schedules.ts";
import type { Projects } from "../projects/projects.ts";
import { showOutput } from "../review/review.ts";
import { type ChildSubject, chooseChild, chooseSubject, type Target, targetOf } from "../target.ts";
import type { Terminals } from "../terminals.ts";

const scheme = "pi-lanes-result";

/** Handles a click on a child. It opens the child's terminal if there is one, or else its log or its result. */
export async function openChild(projects: Projects, terminals: Terminals, given: unknown): Promise<void> {
  const choice = { prompt: "Open which child?", ifNone: "No child has run yet.", child: () => true };
  const subject = await chooseChild(projects, given, choice);
  if (!subject) return;

  const { state, pid, backend, gate, handoff } = await onceStarted(projects, subject);
  // A child that has just ended may still have a pid, but its process and terminal are about to close.
  const isRunning = pid !== undefined && !hasEnded(state);

  // A plain click should not move a headless child into a terminal, so it opens the board.
  if (isRunning && backend === "headless")
    return vscode.commands.executeCommand("piLanes.showBoard", targetOf(subject));
  if (isRunning) return terminals.show(subject);

  const log = gate && gate.state !== "passed" ? gate.logPath : handoff?.setupLogPath;
  if (log) return showOutput({ log });
  await showResult(projects, targetOf(subject));
}

/** Waits for the child's process, because a child is `running` shortly before it has a terminal. */
async function onceStarted(projects: Projects, { project, run, child }: ChildSubject): Promise<ChildView> {
  const { promise, resolve } = Promise.withResolvers<ChildView>();
  const update = (): void => {
    const now = project.run(run.id)?.children.find(({ key }) => key === child.key) ?? child;
    if (now.state !== "running" || now.pid !== undefined || now.gate) resolve(now);
  };

  const watch = projects.onDidChange(update);
  update();
  return promise.finally(() => watch.dispose());
}

export async function showResult(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseSubject(projects, given, {
    prompt: "Show the result of which run or child?",
    ifNone: "Nothing has ended yet.",
    run: ({ state }) => hasEnded(state),
    child: ({ state }) => hasEnded(state),
  });
  if (!subject) return;

  const name = subject.child?.key ?? subject.run.name;
  await showDocument(`${name}.md`, targetOf(subject));
}

/** Opens a result, or the script of a schedule. The target is in the URI's query, so it survives a reload. */
export async function showDocument(fileName: string, target: Target & { schedule?: string }): Promise<void> {
  const uri = vscode.Uri.from({ scheme, path: `/${fileName}`, query: JSON.stringify(target) });
  await vscode.window.showTextDocument(uri);
}

/** Serves a result or a schedule's script as a read-only document. It shows source, so nothing is rendered. */
export function serveResultDocuments(projects: Projects): vscode.Disposable {
  const changed = new vscode.EventEmitter<vscode.Uri>();

  async function provideTextDocumentContent(uri: vscode.Uri): Promise<string> {
    const { root, run, key, schedule } = JSON.parse(uri.query) as Target & { schedule?: string };
    const { client } = projects.at(root);
    if (schedule) return scheduleText(await client.call("schedule.get", { schedule }));

    const sections =
      key === undefined
        ? runSections(await client.call("run.get", { run }))
        : childSections(await client.call("child.get", { run, key }));
    return `${plainText(sections.join("\n\n"))}\n`;
  }

  const provider = { onDidChange: changed.event, provideTextDocumentContent };
  return vscode.Disposable.from(
    changed,
    vscode.workspace.registerTextDocumentContentProvider(scheme, provider),
    projects.onDidChange((update) => {
      const open = vscode.workspace.textDocuments.filter(({ uri }) => uri.scheme === scheme);
      for (const { uri } of open) if (update && uri.query.includes(update.run.id)) changed.fire(uri);
    }),
  );
}

function runSections(run: RunDetail): string[] {
  return [
    `# ${run.name} (${run.state})`,
    ...(run.error ? [run.error] : []),
    ...(run.error && run.result === null ? [] : [resultText(run.result)]),
    ...run.notices,
  ];
}

function childSections(child: RunDetail["children"][number]): string[] {
  return [
    `# ${childTitle(child)} (${child.state})`,
    [child.pause?.message, child.error, child.output].filter(Boolean).join("\n\n") ||
      "There is no result yet.",
    ...(child.outputReference ? [`## Saved as\n\n${child.outputReference}`] : []),
    `## Task\n\n${child.task}`,
    `## Session\n\n${child.sessionFile}`,
  ];
}
