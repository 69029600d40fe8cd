import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { LanesError } from "../base/errors.ts";
import { type HostProcess, hostProcessFile } from "../platform/host-process.ts";
import { identifySelf } from "../platform/processes.ts";
import { checkIsInPlace } from "../platform/project.ts";
import { unwritableStore } from "../platform/runtime.ts";
import { socketPaths } from "../platform/sockets.ts";
import { piDriver } from "./adapters/agents/pi/driver.ts";
import { localExecutor } from "./adapters/executors/local.ts";
import { poolBackend } from "./adapters/executors/pool.ts";
import { WarmProcesses } from "./adapters/executors/warm-processes.ts";
import { ThreadedScript } from "./adapters/script-engine/threaded-script.ts";
import { systemClock } from "./adapters/system-clock.ts";
import { herdrDisplay } from "./adapters/terminals/herdr/display.ts";
import { HerdrTerminal } from "./adapters/terminals/herdr/terminal.ts";
import { IntegratedTerminal } from "./adapters/terminals/integrated.ts";
import { tmuxDisplay } from "./adapters/terminals/tmux/display.ts";
import { LocalTmux } from "./adapters/terminals/tmux/terminal.ts";
import { LocalWorktree } from "./adapters/workspaces/local-worktree.ts";
import { startEngine } from "./server/host-parts.ts";
import { type HostOptions, Server, type ServerParts } from "./server/server.ts";
import { claimStore } from "./startup/claim.ts";
import { takeOver } from "./startup/takeover.ts";
import { launcherRequest } from "./state/launcher.ts";
import type { Services } from "./state/services.ts";
import { Journal } from "./storage/journal.ts";
import { writeHostLog } from "./storage/logs.ts";

// This is the only file that joins the orchestrator's ports to their real adapters.

/** Becomes the project's host and continues its runs. Resolves to `undefined` if another process is the host. */
export async function openHost(options: HostOptions): Promise<Server | undefined> {
  // Desktop VS Code's Node would treat a project's `.asar` file as a folder, and fail to copy or remove it.
  Object.assign(process, { noAsar: true });

  const { project, kind } = options;
  checkIsInPlace(project);
  const sockets = socketPaths(project.store);
  const journal = Journal.open(project.store);
  if (!journal) return undefined;

  const closing = new AbortController();
  let server: Server | undefined;
  try {
    claimStore(project);
    const self: HostProcess = { ...(await identifySelf()), kind };
    await writeFileAtomic(hostProcessFile(project.store), JSON.stringify(self), { fsync: false });

    const { services, ...adapters } = createAdapters(options, sockets.tmux, closing.signal);
    await takeOver(services, journal);
    const engine = startEngine(services, journal);
    server = new Server(options, { ...adapters, engine, socket: sockets.host, closing });
    await server.listen();
    return server;
  } catch (error) {
    server?.close();
    closing.abort();
    journal.close();
    throw error instanceof LanesError ? error : unwritableStore(project.store, error);
  }
}

export function createAdapters(
  { project, runtime }: HostOptions,
  tmuxSocket: string,
  closing: AbortSignal,
): Pick<ServerParts, "warmProcesses" | "displays"> & { services: Services } {
  const warmProcesses = new WarmProcesses(project.store, runtime);
  const terminals = {
    terminal: new IntegratedTerminal(),
    herdr: new HerdrTerminal(closing),
    tmux: new LocalTmux({
      socket: tmuxSocket,
      serverFile: join(project.store, "tmux-server.json"),
      configuration: join(runtime.folder, "resources", "tmux.conf"),
      warmProcesses,
      launcherOfSpare: (id) => launcherRequest({ project, runtime }, "Spare", [id]),
    }),
  };

  const services: Services = {
    project,
    runtime,
    clock: systemClock,
    agent: piDriver(runtime),
    executor: localExecutor({ headless: poolBackend(warmProcesses), ...terminals }, closing),
    terminals,
    callerTerminal: terminals.herdr,
    openWorkspace: (worktree, options) => new LocalWorktree(worktree, options),
    startScript: () => new ThreadedScript(runtime),
    startedAt: Date.now(),
    closing,
    log: (message) => writeHostLog(project.store, message),
  };
  return {
    services,
    warmProcesses,
    displays: [tmuxDisplay(terminals.tmux), herdrDisplay(terminals.herdr)],
  };
}
