import type { BackendName } from "../protocol/params.ts";
import type { Project } from "../protocol/project.ts";
import type { Runtime } from "../protocol/runtime.ts";
import type { Backend } from "./backends/backend.ts";

/** What one host gives to all of its runs. */
export interface Services {
  project: Project;
  runtime: Runtime;
  backends: Record<BackendName, Backend>;
  startedAt: number;
  /** Aborts when this process stops being the host. From then on nothing may be started, ended or removed. */
  closing: AbortSignal;
  /** Never throws. Never give it an environment. */
  log: (message: string) => void;
}
