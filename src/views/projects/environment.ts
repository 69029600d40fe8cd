import * as vscode from "vscode";
import { type Environment, portableEnvironment } from "../../platform/environment.ts";
import { withPiOnPath } from "../../platform/usual-places.ts";

/** Returns the environment for every process that this window starts. */
export function windowEnvironment(): Environment {
  const piPath = vscode.workspace.getConfiguration("piLanes").get<string>("piPath")?.trim();
  return withPiOnPath({ ...portableEnvironment(process.env), ...(piPath && { PI_LANES_PI: piPath }) });
}
