import * as vscode from "vscode";
import type { Check } from "../../client/doctor.ts";
import { notify } from "../notifications.ts";
import { windowEnvironment } from "../projects/environment.ts";
import type { Projects } from "../projects/projects.ts";
import { noteReady, remediesForPi } from "./first-run.ts";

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
