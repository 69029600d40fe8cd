import { once } from "node:events";
import { existsSync, rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { LanesError, messageOf } from "../protocol/errors.ts";
import { addressFile, type Project } from "../protocol/project.ts";
import type { HostInfo } from "../protocol/runs.ts";
import { type Runtime, unwritableStore } from "../protocol/runtime.ts";
import { socketPaths } from "../protocol/sockets.ts";
import { version } from "../protocol/version.ts";
import { personalScope } from "./agents/trust.ts";
import { handlersFor } from "./api/handlers.ts";
import type { HostParts } from "./api/host-parts.ts";
import { Session } from "./api/session.ts";
import { Applies } from "./applies/applies.ts";
import { HeadlessBackend } from "./backends/headless.ts";
import { HerdrBackend } from "./backends/herdr.ts";
import { launcherRequest } from "./backends/launcher.ts";
import { Standbys } from "./backends/standbys.ts";
import { TerminalBackend } from "./backends/terminal.ts";
import { TmuxBackend } from "./backends/tmux.ts";
import { Mirror } from "./displays/mirror.ts";
import { Leads } from "./leads/leads.ts";
import { Mains } from "./leads/mains.ts";
import { writeHostLog } from "./logs.ts";
import { dayMs, enforceRetention, markInUse, retentionCutoff } from "./retention.ts";
import { orderTaker } from "./schedules/orders.ts";
import { Schedules } from "./schedules/schedules.ts";
import type { Services } from "./services.ts";
import { Journal } from "./store/journal.ts";
import { type Run, Runs } from "./store/runs.ts";
import { Drivers } from "./workflows/drivers.ts";
import { Starter } from "./workflows/starter.ts";

export interface HostOptions {
  project: Project;
  runtime: Runtime;
  kind: HostInfo["kind"];
  /** Close by itself once nothing needs it. */
  onDemand?: boolean;
}

/** How long a host that was started on demand stays for the next command. */
const lingerMs = 3000;

/** The orchestrator of one project, for as long as this process holds the journal's lock. */
export class Orchestrator {
  /** Resolves once the lock is released, with the cause if that was not asked for. */
  readonly closed: Promise<LanesError | undefined>;
  /** Whether anything was left to do when it closed. */
  hadWork = false;
  private readonly options: HostOptions;
  private readonly journal: Journal;
  private readonly parts: HostParts;
  private readonly mirror: Mirror;
  private readonly closing = new AbortController();
  private readonly server = createServer((socket) => this.accept(socket));
  private readonly sessions = new Set<Session>();
  private idleTimer: NodeJS.Timeout | undefined;
  private retainedAt = 0;
  private isEnforcingRetention = false;
  private hasServed = false;

  /** Becomes the project's host and takes up its runs. Resolves to `undefined` if another process is the host. */
  static async open(options: HostOptions): Promise<Orchestrator | undefined> {
    // Desktop VS Code's Node would take a project's `.asar` file for a folder, and fail to copy or remove it.
    Object.assign(process, { noAsar: true });

    const sockets = socketPaths(options.project.store);
    const journal = Journal.open(options.project.store);
    if (!journal) return undefined;

    let orchestrator: Orchestrator | undefined;
    try {
      orchestrator = new Orchestrator(options, journal, sockets.tmux);
      await orchestrator.listen(sockets.host);
      return orchestrator;
    } catch (error) {
      orchestrator?.close();
      journal.close();
      throw error instanceof LanesError ? error : unwritableStore(options.project.store, error);
    }
  }

  private constructor(options: HostOptions, journal: Journal, tmuxSocket: string) {
    const { project, runtime, kind, onDemand } = options;
    this.options = options;
    this.journal = journal;
    this.closed = once(this.closing.signal, "abort").then(() => this.closing.signal.reason.cause);

    const terminals = new TerminalBackend();
    const standbys = new Standbys(project.store, runtime);
    const tmux = new TmuxBackend({
      socket: tmuxSocket,
      configuration: join(runtime.folder, "resources", "tmux.conf"),
      standbys,
      launcherOfSpare: (id) => launcherRequest(options, "Spare", [id]),
    });
    const herdr = new HerdrBackend(this.closing.signal);
    const services: Services = {
      project,
      runtime,
      backends: { tmux, terminal: terminals, herdr, headless: new HeadlessBackend(standbys) },
      startedAt: Date.now(),
      closing: this.closing.signal,
      log: (message) => writeHostLog(project.store, message),
    };

    const runs = new Runs(project.store, journal);
    const drivers = new Drivers(services, runs).on("rested", () => void this.restIfIdle());
    const applies = new Applies(services, runs).on("rested", () => this.closeIfIdle());
    drivers.on("rested", (run) => void this.enforceRetention(run));
    herdr.on("server", () => drivers.wakeAll());

    const starter = new Starter(services, runs, drivers);
    const schedules = new Schedules(services, runs, orderTaker(starter, drivers));
    schedules.shelf.on("changed", () => this.closeIfIdle());
    const leads = new Leads(journal, herdr);
    const mains = new Mains(services, runs, leads).on("rested", () => void this.restIfIdle());
    this.mirror = new Mirror(services, { runs, leads, applies });

    const describeSelf = (): HostInfo | null =>
      onDemand && !drivers.hasWorked && schedules.isIdle && leads.present().length === 0
        ? null
        : { pid: process.pid, kind };
    this.parts = {
      kind,
      services,
      runs,
      drivers,
      starter,
      applies,
      schedules,
      leads,
      mains,
      terminals,
      standbys,
      describeSelf,
      // Later, so that the call gets its answer.
      makeWay: () => void (onDemand && setTimeout(() => this.close(), 10)),
    };

    // Later, so that the call which met the damage gets its answer.
    journal.onDamage = (error) => setTimeout(() => this.close(error), 100);
  }

  private get hasWork(): boolean {
    const { drivers, applies, schedules } = this.parts;
    return !drivers.isIdle || !applies.isIdle || !schedules.isIdle;
  }

  /** Lets go at once, as a crash would. Children work on, and the next host finds them. */
  close(cause?: LanesError): void {
    if (this.closing.signal.aborted) return;
    this.hadWork = this.hasWork;
    this.closing.abort(Object.assign(new LanesError("host_unreachable", "This host has closed."), { cause }));

    clearTimeout(this.idleTimer);
    for (const { peer } of this.sessions) peer.close();
    // Closing removes the socket's file, which must not happen once it is the next host's.
    this.server.close();
    this.journal.close();
  }

  private async listen(socket: string): Promise<void> {
    const { project, kind } = this.options;

    // A store that cannot take this says so by other ways.
    const keepRuntime = (): void => void markInUse(this.options.runtime).catch(() => {});
    const daily = setInterval(keepRuntime, dayMs).unref();
    this.closing.signal.addEventListener("abort", () => clearInterval(daily));
    keepRuntime();

    rmSync(socket, { force: true });
    await once(this.server.listen(socket), "listening");
    await writeFileAtomic(addressFile(project.store), socket, { fsync: false });

    if (!this.parts.drivers.isIdle)
      this.parts.services.log(`Pi Lanes ${version} (${kind}) takes up the interrupted runs.`);
    // The children of a journal that was lost leave as they rejoin, and their tmux server must then go too.
    if (this.journal.notices().length > 0) void this.restIfIdle();
    this.closeIfIdle();
  }

  private accept(socket: Socket): void {
    const onAnswered = (error: unknown): void => {
      if (error && !(error instanceof LanesError))
        this.parts.services.log((error as Error).stack ?? messageOf(error));
      this.closeIfIdle();
    };
    const session = new Session(socket, (self) => handlersFor(this.parts, self), onAnswered);

    this.sessions.add(session);
    this.hasServed = true;
    void session.peer.closed.then(() => {
      this.sessions.delete(session);
      this.closeIfIdle();
    });
    this.closeIfIdle();
  }

  /** At most daily, by the settings of a run that has just been seen to its end. */
  private async enforceRetention(run: Run): Promise<void> {
    const { services } = this.parts;
    if (Date.now() - this.retainedAt < dayMs) return;
    this.retainedAt = Date.now();
    this.isEnforcingRetention = true;

    try {
      const scope = await personalScope(services.project, {
        PI_CODING_AGENT_DIR: run.state.spec.agentDirectory,
      });
      const trusted = scope.trusted || run.state.spec.trusted;
      await enforceRetention(this.parts, await retentionCutoff(run.runs, { ...scope, trusted }));
    } catch (error) {
      if (!this.closing.signal.aborted) services.log(`Retention was not enforced: ${messageOf(error)}`);
    }
    this.isEnforcingRetention = false;
    this.closeIfIdle();
  }

  private async restIfIdle(): Promise<void> {
    if (!this.parts.drivers.isIdle) return;
    this.parts.standbys.rest();
    await Promise.all(Object.values(this.parts.services.backends).map((backend) => backend.rest()));
    this.closeIfIdle();
  }

  /** A window does not keep a host alive, since it takes the lock itself when that comes free. Nor does an idle pool. */
  private closeIfIdle(): void {
    clearTimeout(this.idleTimer);
    const { onDemand, project } = this.options;
    if (!onDemand || this.closing.signal.aborted) return;
    // Or its schedules would keep it for ever, where no command can reach it.
    if (this.parts.drivers.isIdle && !(existsSync(project.root) && existsSync(project.store)))
      return void setImmediate(() => this.close());
    if (this.hasWork || this.isEnforcingRetention) return;

    const isNeeded = ({ role, callsUnderWay }: Session): boolean =>
      callsUnderWay > 0 || (role !== "window" && role !== "standby");
    if ([...this.sessions].some(isNeeded)) return;

    const onlyAnswered =
      this.hasServed && !this.parts.drivers.hasWorked && this.sessions.size === 0 && this.mirror.isBlank;
    this.idleTimer = setTimeout(() => this.hasWork || this.close(), onlyAnswered ? 0 : lingerMs);
  }
}
