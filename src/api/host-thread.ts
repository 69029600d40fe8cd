import type { Problem } from "../base/errors.ts";
import type { Project } from "../platform/project.ts";
import type { Runtime } from "../platform/runtime.ts";

// The messages between a window and the thread that runs its host. Any message to the thread closes the host.

export interface HostThreadSetup {
  project: Project;
  runtime: Runtime;
}

/** If another process is the host, the thread ends at once and reports no problem. */
export type HostThreadEvent = { type: "hosting" } | { type: "ended"; hadWork: boolean; problem?: Problem };
