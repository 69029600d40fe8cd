import * as vscode from "vscode";
import { LanesError } from "../../base/errors.ts";
import { oldestNode } from "../../base/version.ts";
import type { Check } from "../../client/doctor.ts";
import { findPi, piPackage } from "../../pi-support/program.ts";
import { checkPlatform, findProgram } from "../../platform/programs.ts";
import { type Actions, notify } from "../dialogs.ts";
import { windowEnvironment } from "../projects/environment.ts";
import type { Projects } from "../projects/projects.ts";

/** Marks a step of the walkthrough as complete. */
export function noteReady(part: "hasPi" | "hasRun" | "hasApplied" | "hasModel"): void {
  void vscode.commands.executeCommand("setContext", `piLanes.${part}`, true);
}

/** Completes the walkthrough's model step when a child outside the demo has answered. */
export function watchForModel(projects: Projects): vscode.Disposable {
  const watch = projects.onDidChange((update) => {
    if (!update || !projects.own.includes(update.project)) return;
    if (!update.run.children.some(({ state }) => state === "complete")) return;
    noteReady("hasModel");
    watch.dispose();
  });
  return watch;
}

/** Returns the path of pi, or `undefined` if pi is not installed. */
export async function lookForPi(): Promise<string | undefined> {
  // A command that needs pi searches again and reports the error.
  const pi = await findPi(windowEnvironment()).catch(() => undefined);
  if (pi) noteReady("hasPi");
  return pi;
}

export async function openWalkthrough({ extension }: vscode.ExtensionContext): Promise<void> {
  // VS Code loads the walkthroughs of extensions lazily, which is too late for the one that is being opened.
  // Naming a step that does not exist makes VS Code load them. The command then fails, as expected.
  await vscode.commands.executeCommand("welcome.markStepIncomplete", "none").then(undefined, () => {});
  await lookForPi();
  await vscode.commands.executeCommand("workbench.action.openWalkthrough", `${extension.id}#start`);
}

/** Returns the button for a missing pi. Installing pi does not help while a setting names another path. */
export function remediesForPi(): Actions {
  return windowEnvironment().PI_LANES_PI
    ? { "Open Settings": ["openSettings"] }
    : { "Install pi": ["installPi"] };
}

/** Installs pi with npm. It runs as a task, so the user sees the output in a terminal. */
export async function installPi(): Promise<void> {
  checkPlatform();
  const found = await lookForPi();
  if (found) return void notify("info", `pi is already installed at ${found}.`);

  const env = windowEnvironment();
  const npm = await findProgram("npm", env);
  if (!npm)
    throw new LanesError(
      "no_pi",
      `Cannot install pi, because npm was not found. Install Node ${oldestNode} or later from nodejs.org, and try again.`,
    );

  const args = ["install", "--global", piPackage];
  const install = new vscode.ProcessExecution(npm, args, { env: { PATH: env.PATH ?? "" } });
  const scope = vscode.TaskScope.Workspace;
  const task = new vscode.Task({ type: "process" }, scope, "Install pi", "Pi Lanes", install, []);
  const ended = Promise.withResolvers<void>();
  const watch = vscode.tasks.onDidEndTask(
    ({ execution }) => execution.task.name === task.name && ended.resolve(),
  );
  await Promise.resolve(vscode.tasks.executeTask(task))
    .then(() => ended.promise)
    .finally(() => watch.dispose());

  if (!(await lookForPi()))
    throw new LanesError("no_pi", "pi was not installed. See the output of npm in the terminal.");
  void notify("info", "pi is installed.");
}

export async function doctor(projects: Projects, log: vscode.LogOutputChannel): Promise<Check[] | undefined> {
  const hasProject = projects.own.length > 0;
  const open = hasProject ? await projects.choose() : undefined;
  if (hasProject && !open) return undefined;

  const subject = open && { project: open.project, askHost: () => open.client.call("status", { limit: 1 }) };
  const { describeCheck, runDoctor } = await import("../../client/doctor.ts");
  const checks = await vscode.window.withProgress(
    { location: vscode.ProgressLocation.Window, title: "Checking Pi Lanes" },
    () => runDoctor(open?.env ?? windowEnvironment(), subject),
  );
  for (const check of checks) {
    log.info(describeCheck(check));
    if (check.state === "ok" && check.name === "pi") noteReady("hasPi");
    if (check.state === "ok" && check.name === "model") noteReady("hasModel");
  }

  const worst =
    checks.find(({ state }) => state === "failed") ?? checks.find(({ state }) => state === "warning");
  const level = worst?.state === "failed" ? "error" : worst ? "warning" : "info";
  void notify(level, worst?.message ?? "pi, the model, git, tmux and the store are all ready.", {
    ...(worst?.name === "pi" && remediesForPi()),
    "Open pi": worst?.name === "model" && ["newLead"],
    "Show Details": ["showLog"],
  });
  return checks;
}
