import * as vscode from "vscode";
import { hasEnded, type PauseCause } from "../protocol/runs.ts";
import { childTitle, count, describeRun, failedChildren } from "../protocol/wording.ts";
import type { RunUpdate } from "./projects/open-project.ts";
import type { Projects } from "./projects/projects.ts";
import { targetOf } from "./target.ts";
import { notificationText } from "./text.ts";

/** Buttons by title, each with the command that it runs and its argument. */
export type Actions = Record<string, [command: string, argument?: unknown] | undefined | false>;

export async function notify(
  level: "info" | "warning" | "error",
  text: string,
  actions: Actions = {},
): Promise<void> {
  const {
    showInformationMessage: info,
    showWarningMessage: warning,
    showErrorMessage: error,
  } = vscode.window;
  const titles = Object.keys(actions).filter((title) => actions[title]);

  const chosen = await { info, warning, error }[level](notificationText(text), ...titles);
  const action = chosen && actions[chosen];
  if (action) await vscode.commands.executeCommand(`piLanes.${action[0]}`, action[1]);
}

/** One notification when a run ends, and one when it comes to need the person. */
export function announceRuns(projects: Projects): vscode.Disposable {
  return projects.onDidChange((update) => {
    if (!update) return;
    announceMessages(update);
    if (update.run.state === update.before?.state) return announceResumed(update);

    if (update.run.state === "paused") announcePause(update);
    else if (update.before && hasEnded(update.run.state) && !update.run.parent) announceEnd(update);
  });
}

function announceMessages({ project, run, before }: RunUpdate): void {
  const known = new Set(before?.children.flatMap(({ messages }) => messages.map(({ id }) => id)));

  for (const child of run.children) {
    const target = targetOf({ project, run, child });
    const openTerminal: Actions[string] = child.pid !== undefined && ["openTerminal", target];

    for (const { id, reason, message, isOpen } of child.messages.filter(({ id }) => !known.has(id))) {
      if (isOpen)
        void notify("info", `${childTitle(child)} asks: ${message}`, {
          Answer: ["answer", { ...target, question: id }],
          "Open Terminal": openTerminal,
        });
      else if (reason === "needs_attention" && !hasEnded(child.state))
        void notify("warning", `${childTitle(child)} needs attention. ${message}`, {
          "Open Terminal": openTerminal,
          Steer: ["steer", target],
          Stop: ["stop", target],
        });
    }
  }
}

/** A child that was resumed or sent back ends by itself, with no end of a run to announce it. */
function announceResumed({ project, run, before }: RunUpdate): void {
  const atWork = new Set(before?.children.filter(({ state }) => !hasEnded(state)).map(({ key }) => key));

  for (const child of run.children) {
    const isRevised = child.handoff?.isRevised;
    if (!atWork.has(child.key) || !hasEnded(child.state) || child.state === "stopped") continue;
    if (!isRevised && !hasEnded(run.state)) continue;

    const target = targetOf({ project, run, child });
    const news = child.error
      ? `failed. ${child.error}`
      : isRevised
        ? "has revised its handoff."
        : "has answered.";
    void notify(child.error ? "warning" : "info", `${childTitle(child)} ${news}`, {
      "Show What Changed": isRevised && ["reviewRevision", target],
      "Show Answer": !child.error && ["showResult", target],
    });
  }
}

/** The person brought these about, or hears of them otherwise. A wait for a window ends as this one connects. */
const unannounced: PauseCause[] = ["escaped", "interrupted", "question", "nested", "backend"];

function announcePause({ project, run }: RunUpdate): void {
  const paused = run.children.flatMap((child) => (child.pause ? [{ child, cause: child.pause.cause }] : []));
  const child = paused.find(({ cause }) => !unannounced.includes(cause))?.child;
  if (paused.length > 0 && !child) return;

  const cause = child ? `${childTitle(child)}: ${child.pause?.message}` : run.notices.at(-1);
  void notify("warning", `${run.name} is paused. ${cause}`, {
    "Open Terminal": child?.pid !== undefined && ["openTerminal", targetOf({ project, run, child })],
    Resume: child?.pause?.cause !== "prompt" && ["resume", targetOf({ project, run })],
  });
}

function announceEnd({ project, run }: RunUpdate): void {
  if (run.state === "stopped") return;

  const target = targetOf({ project, run });
  const [failed] = failedChildren(run);
  const ready = run.children.filter(({ handoff }) => handoff?.state === "ready").length;
  const isDirty = run.errorCode === "dirty_checkout";

  const summary = run.error
    ? `${run.name} failed. ${run.error}`
    : `${run.name} (${describeRun(run, Date.now())}).`;
  const detail = [!run.error && failed?.error, ready > 0 && `It has ${count(ready, "handoff")} to review.`];

  void notify(
    run.error ? "error" : failed ? "warning" : "info",
    [summary, ...detail].filter(Boolean).join(" "),
    {
      Review: ready > 0 && ["review", target],
      "Show Result": ready === 0 && !run.error && ["showResult", target],
      "Retry from a Snapshot": isDirty && ["retry", { ...target, snapshot: true }],
      Retry: !isDirty && (run.error !== undefined || failed !== undefined) && ["retry", target],
    },
  );
}
