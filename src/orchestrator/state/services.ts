import type { Project } from "../../platform/project.ts";
import type { Runtime } from "../../platform/runtime.ts";
import type { Worktree } from "../domain/worktree-state.ts";
import type { AgentDriver } from "../ports/agent-driver.ts";
import type { Clock } from "../ports/clock.ts";
import type { Executor } from "../ports/executor.ts";
import type { RunningScript } from "../ports/script-engine.ts";
import type { CallerTerminal, Terminals } from "../ports/terminal.ts";
import type { Workspace, WorkspaceOptions } from "../ports/workspace.ts";

/** What a host gives to all of its runs. `host.ts` fills in the real adapters, and the simulator fills in fakes. */
export interface Services {
  project: Project;
  runtime: Runtime;
  clock: Clock;
  agent: AgentDriver;
  executor: Executor;
  terminals: Terminals;
  callerTerminal: CallerTerminal;
  openWorkspace: (worktree: Worktree, options: WorkspaceOptions) => Workspace;
  startScript: () => RunningScript;
  startedAt: number;
  /** Aborts when this process stops being the host. From then on nothing may be started, ended or removed. */
  closing: AbortSignal;
  /** Writes to the host's log. It never throws. Never give it an environment, which may hold secrets. */
  log: (message: string) => void;
}
