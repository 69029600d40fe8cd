import type { Problem } from "./errors.ts";
import type { Project } from "./project.ts";
import type { Runtime } from "./runtime.ts";

// What passes between a window and the thread on which it hosts. Any message to the thread closes it.

export interface HostThreadSetup {
  project: Project;
  runtime: Runtime;
}

/** It ends at once, with no problem, if another process is the host. */
export type HostThreadNews = { type: "hosting" } | { type: "ended"; hadWork: boolean; problem?: Problem };
