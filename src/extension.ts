import * as vscode from "vscode";
import { resume, retry, stop } from "./views/commands/control.ts";
import { tryDemo } from "./views/commands/demo.ts";
import { doctor } from "./views/commands/doctor.ts";
import { registerCommands } from "./views/commands/register.ts";
import { runAgent, runWorkflow } from "./views/commands/run.ts";
import { handoffRows } from "./views/handoffs/rows.ts";
import { LiveTree } from "./views/live-tree.ts";
import { announceRuns } from "./views/notifications.ts";
import { Projects } from "./views/projects/projects.ts";
import { HandoffFiles } from "./views/review/files.ts";
import { review } from "./views/review/review.ts";
import { openChild, ResultDocuments, showResult } from "./views/runs/result.ts";
import { runRows } from "./views/runs/rows.ts";
import { openTerminal, Terminals } from "./views/terminals.ts";

let projects: Projects | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("Pi Lanes", { log: true });
  const terminals = new Terminals();
  const all = new Projects({
    packageFolder: context.extensionPath,
    log,
    terminals,
    // Loaded on first use, so that a window which never hosts does not pay for it.
    host: async (project, runtime) => {
      const { Orchestrator } = await import("./orchestrator/orchestrator.ts");
      return Orchestrator.open({ project, runtime, kind: "window" });
    },
  });
  projects = all;

  const runs = new LiveTree("piLanes.runs", all, runRows);
  const handoffs = new LiveTree("piLanes.handoffs", all, handoffRows);

  const commands = registerCommands(log, {
    runWorkflow: (target) => runWorkflow(all, target),
    runAgent: () => runAgent(all),
    openTerminal: (target) => openTerminal(all, terminals, target),
    stop: (target) => stop(all, target),
    resume: (target) => resume(all, target),
    retry: (target) => retry(all, target),
    review: (target) => review(all, target),
    showResult: (target) => showResult(all, target),
    doctor: () => doctor(all, log),
    showLog: () => log.show(),
    tryDemo: () => tryDemo(all, context),
    showOlderRuns: () => all.showOlderRuns(),
    "runs.open": () => openChild(all, terminals, runs.selected),
    "handoffs.open": () => review(all, handoffs.selected),
  });

  context.subscriptions.push(
    ...[log, terminals, runs, handoffs, commands],
    ...[new HandoffFiles(all), new ResultDocuments(all), announceRuns(all)],
  );
}

export async function deactivate(): Promise<void> {
  await projects?.close();
}
