import * as vscode from "vscode";
import type { Environment } from "../../platform/environment.ts";
import { portableEnvironment } from "../../platform/environment.ts";
import { withPiOnPath } from "../../platform/usual-places.ts";

/** For whatever this window starts. */
export function windowEnvironment(): Environment {
  const piPath = vscode.workspace.getConfiguration("piLanes").get<string>("piPath")?.trim();
  return withPiOnPath({ ...portableEnvironment(process.env), ...(piPath && { PI_LANES_PI: piPath }) });
}
