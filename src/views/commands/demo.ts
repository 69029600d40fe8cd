import { existsSync } from "node:fs";
import { join } from "node:path";
import type * as vscode from "vscode";
import type { RunDetail } from "../../api/runs.ts";
import { findPi } from "../../pi-support/program.ts";
import type { Environment } from "../../platform/environment.ts";
import { notify } from "../dialogs.ts";
import { windowEnvironment } from "../projects/environment.ts";
import type { Projects } from "../projects/projects.ts";
import { targetOf } from "../target.ts";
import { startWork } from "./start.ts";

interface SavedDemo {
  folder: string;
  env: Environment;
  until: number;
}

/** The demo stays in the sidebar long enough to finish the walkthrough. */
const keptMs = 60 * 60 * 1000;

/** Shows the last demo again after a reload, or after a folder has been opened. */
export function reopenDemo(projects: Projects, { globalState }: vscode.ExtensionContext): void {
  const demo = globalState.get<SavedDemo>("demo");
  if (demo && Date.now() < demo.until && existsSync(demo.folder)) projects.addDemo(demo.folder, demo.env);
}

/** Runs the sample workflow on a scratch project, which this window shows beside the user's projects. */
export async function tryDemo(
  projects: Projects,
  context: vscode.ExtensionContext,
): Promise<RunDetail | undefined> {
  await findPi(windowEnvironment());
  const { prepareDemo } = await import("../../../demo/prepare.ts");
  const demo = await prepareDemo(join(context.extensionPath, "demo"));
  const project = projects.addDemo(demo.project, demo.env);
  const kept: SavedDemo = { folder: demo.project, env: demo.env, until: Date.now() + keptMs };
  await context.globalState.update("demo", kept);

  const run = await startWork(project, { type: "named", name: demo.workflow });

  void notify(
    "info",
    "The demo runs on a scratch project. Its model is a scripted stand-in, but pi and git are real. Click a child to watch it.",
    { "Show Board": run && ["showBoard", targetOf({ project, run })] },
  );
  return run;
}
