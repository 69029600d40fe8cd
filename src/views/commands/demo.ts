import { join } from "node:path";
import type * as vscode from "vscode";
import { findPi } from "../../checks/programs.ts";
import type { RunDetail } from "../../protocol/runs.ts";
import { notify } from "../notifications.ts";
import { windowEnvironment } from "../projects/environment.ts";
import type { Projects } from "../projects/projects.ts";
import { targetOf } from "../target.ts";
import { startRun, windowDefaults } from "./start.ts";

/** Runs the sample job on a scratch project, shown in this window beside the person's own. */
export async function tryDemo(
  projects: Projects,
  context: vscode.ExtensionContext,
): Promise<RunDetail | undefined> {
  await findPi(windowEnvironment());
  const { prepareDemo } = await import("../../../demo/prepare.ts");
  const demo = await prepareDemo(join(context.extensionPath, "demo"));
  const project = projects.addGuest(demo.project, demo.env);

  const work = { type: "named", name: demo.workflow } as const;
  const run = await startRun(project, { ...windowDefaults(project), cwd: demo.project, args: {}, work });

  void notify(
    "info",
    "The demo works on a scratch project. Its model is a scripted stand-in; pi and git are real. Click a child to look in.",
    { "Show Board": run && ["showBoard", targetOf({ project, run })] },
  );
  return run;
}
