import * as vscode from "vscode";
import { withPiOnPath } from "../../checks/usual-places.ts";
import { portableEnvironment } from "../../protocol/environment.ts";
import type { Environment } from "../../protocol/params.ts";

/** For whatever this window starts. */
export function windowEnvironment(): Environment {
  const piPath = vscode.workspace.getConfiguration("piLanes").get<string>("piPath")?.trim();
  return withPiOnPath({ ...portableEnvironment(process.env), ...(piPath && { PI_LANES_PI: piPath }) });
}
