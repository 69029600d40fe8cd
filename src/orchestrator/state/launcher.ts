import type { TerminalRequest } from "../../api/methods.ts";
import type { Project } from "../../platform/project.ts";
import { findNode, nodeMode, type Runtime, runtimeFile } from "../../platform/runtime.ts";

/** Returns the command with which a terminal starts the launcher. It holds no secret, because terminals save commands. */
export function launcherRequest(
  { runtime, project }: { runtime: Runtime; project: Project },
  title: string,
  args: string[],
): TerminalRequest {
  return {
    title,
    file: findNode(runtime),
    args: [runtimeFile(runtime, "launcher.cjs"), project.store, ...args],
    env: { HOME: process.env.HOME ?? "/", PATH: process.env.PATH ?? "", ...nodeMode },
  };
}
