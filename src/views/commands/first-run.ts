import * as vscode from "vscode";
import { LanesError } from "../../base/errors.ts";
import { oldestNode } from "../../base/version.ts";
import { findPi, piPackage } from "../../pi-support/program.ts";
import { checkPlatform, findProgram } from "../../platform/programs.ts";
import { notify } from "../notifications.ts";
import { windowEnvironment } from "../projects/environment.ts";
import type { Projects } from "../projects/projects.ts";

/** Ticks off a step of the walkthrough. */
export function noteReady(part: "hasPi" | "hasRun" | "hasApplied" | "hasModel"): void {
  void vscode.commands.executeCommand("setContext", `piLanes.${part}`, true);
}

/** A child that has answered, outside the demo, shows that there is a model. */
export function watchForModel(projects: Projects): vscode.Disposable {
  const watch = projects.onDidChange((update) => {
    if (!update || !projects.own.includes(update.project)) return;
    if (!update.run.children.some(({ state }) => state === "complete")) return;
    noteReady("hasModel");
    watch.dispose();
  });
  return watch;
}

/** Gives where it is, if it is anywhere. */
export async function lookForPi(): Promise<string | undefined> {
  // Whoever goes on to need it is told where we looked.
  const pi = await findPi(windowEnvironment()).catch(() => undefined);
  if (pi) noteReady("hasPi");
  return pi;
}

export async function openWalkthrough({ extension }: vscode.ExtensionContext): Promise<void> {
  // VS Code reads the walkthroughs of extensions on first need, too late for the one that is opening.
  // Asking after a step that there is not makes it read them, and then fails.
  await vscode.commands.executeCommand("welcome.markStepIncomplete", "none").then(undefined, () => {});
  await lookForPi();
  await vscode.commands.executeCommand("workbench.action.openWalkthrough", `${extension.id}#start`);
}

/** Installing one does not help while the settings name another. */
export function remediesForPi(): Parameters<typeof notify>[2] {
  return windowEnvironment().PI_LANES_PI
    ? { "Open Settings": ["openSettings"] }
    : { "Install pi": ["installPi"] };
}

/** Runs npm as a task, in a terminal where the person sees all that it does. */
export async function installPi(): Promise<void> {
  checkPlatform();
  const found = await lookForPi();
  if (found) return void notify("info", `pi is installed, at ${found}.`);

  const env = windowEnvironment();
  const npm = await findProgram("npm", env);
  if (!npm)
    throw new LanesError(
      "no_pi",
      `pi is installed with npm, which was not found. Install Node ${oldestNode} or later from nodejs.org, and try again.`,
    );

  const process = new vscode.ProcessExecution(npm, ["install", "--global", piPackage], {
    env: { PATH: env.PATH ?? "" },
  });
  const task = new vscode.Task(
    { type: "process" },
    vscode.TaskScope.Workspace,
    "Install pi",
    "Pi Lanes",
    process,
    [],
  );
  const ended = Promise.withResolvers<void>();
  const watch = vscode.tasks.onDidEndTask(
    ({ execution }) => execution.task.name === task.name && ended.resolve(),
  );
  await Promise.resolve(vscode.tasks.executeTask(task))
    .then(() => ended.promise)
    .finally(() => watch.dispose());

  if (!(await lookForPi())) throw new LanesError("no_pi", "pi was not installed. Its terminal says why.");
  void notify("info", "pi is installed.");
}
