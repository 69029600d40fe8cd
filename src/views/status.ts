import * as vscode from "vscode";
import { questionsOf } from "../api/questions.ts";
import type { ChildView } from "../api/runs.ts";
import { count, joinFacts } from "../base/text.ts";
import type { LiveTree } from "./live-tree.ts";
import type { Projects } from "./projects/projects.ts";

const redrawMs = 100;

/** A child that only waits for its nested children is not counted, because those children are. */
function needsUser({ pause, needsAttention }: ChildView): boolean {
  return (pause !== undefined && pause.cause !== "nested") || needsAttention === true;
}

/** Updates the status bar item and the view badges, whose sum VS Code shows in the activity bar. */
export function showStatus(
  projects: Projects,
  views: Record<"runs" | "handoffs", LiveTree>,
): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("piLanes.status", vscode.StatusBarAlignment.Left);
  item.name = "Pi Lanes";
  let timer: NodeJS.Timeout | undefined;
  let shown = "";

  const draw = (): void => {
    timer = undefined;
    const runs = projects.all.flatMap((project) => project.runs);
    const children = runs.flatMap((run) => run.children);

    const running = children.filter(({ state }) => state === "running").length;
    // A run can be paused while none of its children is, for example when the disk is full.
    const stuck = runs.filter(
      ({ state, children }) => state === "paused" && !children.some(({ pause }) => pause),
    );
    const waiting = children.filter(needsUser).length + stuck.length;
    const asks = children.some((child) => questionsOf(child).length > 0);
    const ready = runs.flatMap(({ id, children }) =>
      children.filter(({ handoff }) => handoff?.run === id && ["ready", "attention"].includes(handoff.state)),
    ).length;

    const state = [running, waiting, asks, ready].join();
    if (state === shown) return;
    shown = state;

    const waitingWords = `${waiting} waiting for you`;
    views.runs.setBadge(waiting, waitingWords);
    views.handoffs.setBadge(ready, `${count(ready, "handoff")} to review`);

    const words = `Pi Lanes: ${joinFacts(running > 0 && `${running} running`, waiting > 0 && waitingWords)}`;
    item.text = [running > 0 && `$(hubot) ${running}`, waiting > 0 && `$(question) ${waiting}`]
      .filter(Boolean)
      .join("  ");
    item.tooltip = words;
    item.accessibilityInformation = { label: words };
    item.backgroundColor = waiting > 0 ? new vscode.ThemeColor("statusBarItem.warningBackground") : undefined;
    item.command = asks ? "piLanes.answer" : "piLanes.runs.focus";
    if (running + waiting > 0) item.show();
    else item.hide();
  };

  const watch = projects.onDidChange(() => {
    timer ??= setTimeout(draw, redrawMs);
  });
  return vscode.Disposable.from(item, watch, { dispose: () => clearTimeout(timer) });
}
