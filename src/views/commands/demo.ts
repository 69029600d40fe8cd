import { existsSync } from "node:fs";
import { join } from "node:path";
import type * as vscode from "vscode";
import type { RunDetail } from "../../api/runs.ts";
import { findPi } from "../../pi-support/program.ts";
import type { Environment } from "../../platform/environment.ts";
import { notify } from "../notifications.ts";
import { windowEnvironment } from "../projects/environment.ts";
import type { Projects } from "../projects/projects.ts";
import { targetOf } from "../target.ts";
import { startRun, windowDefaults } from "./start.ts";

interface KeptDemo {
  folder: string;
  env: Environment;
  until: number;
}

/** Long enough to finish the walkthrough. After that it would only be in the way. */
const keptMs = 60 * 60 * 1000;

/** Shows the last demo again after a reload, or after a folder has been opened. */
export function reopenDemo(projects: Projects, { globalState }: vscode.ExtensionContext): void {
  const demo = globalState.get<KeptDemo>("demo");
  if (demo && Date.now() < demo.until && existsSync(demo.folder)) projects.addGuest(demo.folder, demo.env);
}

/** Runs the sample job on a scratch project, shown in this window beside the person's own. */
export async function tryDemo(
  projects: Projects,
  context: vscode.ExtensionContext,
): Promise<RunDetail | undefined> {
  await findPi(windowEnvironment());
  const { prepareDemo } = await import("../../../demo/prepare.ts");
  const demo = await prepareDemo(join(context.extensionPath, "demo"));
  const project = projects.addGuest(demo.project, demo.env);
  const kept: KeptDemo = { folder: demo.project, env: demo.env, until: Date.now() + keptMs };
  await context.globalState.update("demo", kept);

  const work = { type: "named", name: demo.workflow } as const;
  const run = await startRun(project, { ...windowDefaults(project), cwd: demo.project, args: {}, work });

  void notify(
    "info",
    "The demo works on a scratch project. Its model is a scripted stand-in; pi and git are real. Click a child to look in.",
    { "Show Board": run && ["showBoard", targetOf({ project, run })] },
  );
  return run;
}
