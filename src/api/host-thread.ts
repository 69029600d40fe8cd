import type { Problem } from "../base/errors.ts";
import type { Project } from "../platform/project.ts";
import type { Runtime } from "../platform/runtime.ts";

// What passes between a window and the thread on which it hosts. Any message to the thread closes it.

export interface HostThreadSetup {
  project: Project;
  runtime: Runtime;
}

/** It ends at once, with no problem, if another process is the host. */
export type HostThreadEvent = { type: "hosting" } | { type: "ended"; hadWork: boolean; problem?: Problem };
