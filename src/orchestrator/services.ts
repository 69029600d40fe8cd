import type { Project } from "../protocol/project.ts";
import type { Runtime } from "../protocol/runtime.ts";
import type { Backend, TerminalsBackend } from "./backends/backend.ts";
import type { HerdrBackend } from "./backends/herdr.ts";
import type { TmuxBackend } from "./backends/tmux.ts";

/** What one host gives to all of its runs. */
export interface Services {
  project: Project;
  runtime: Runtime;
  backends: {
    tmux: TerminalsBackend & TmuxBackend;
    terminal: TerminalsBackend;
    herdr: TerminalsBackend & HerdrBackend;
    headless: Backend;
  };
  startedAt: number;
  /** Aborts when this process stops being the host. From then on nothing may be started, ended or removed. */
  closing: AbortSignal;
  /** Never throws. Never give it an environment. */
  log: (message: string) => void;
}
