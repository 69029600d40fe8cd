import { once } from "node:events";
import type { Socket } from "node:net";
import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { hasCode, LanesError, messageOf } from "../protocol/errors.ts";
import { type HostProcess, hostProcessFile, storeRemoved } from "../protocol/host-process.ts";
import { installationOf } from "../protocol/installation.ts";
import { identifySelf } from "../protocol/processes.ts";
import { checkIsInPlace, type Project } from "../protocol/project.ts";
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
import { claimStore } from "./checkout/claim.ts";
import { Mirror } from "./displays/mirror.ts";
import { endAttempts } from "./end-attempts.ts";
import { Leads } from "./leads/leads.ts";
import { Mains } from "./leads/mains.ts";
import { Listener } from "./listener.ts";
import { writeHostLog } from "./logs.ts";
import { dayMs, enforceRetention, markInUse, retentionCutoff } from "./retention.ts";
import { orderTaker } from "./schedules/orders.ts";
import { Schedules } from "./schedules/schedules.ts";
import type { Services } from "./services.ts";
import { Journal } from "./store/journal.ts";
import { type Run, Runs } from "./store/runs.ts";
import { takeOver } from "./takeover.ts";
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
/** How often the host checks that its checkout, its store and its socket are still there. */
const inspectEveryMs = 1000;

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
  private readonly listener: Listener;
  private readonly sessions = new Set<Session>();
  private idleTimer: NodeJS.Timeout | undefined;
  /** Resolves once the children have been ended, if this host had to end them as it closed. */
  private childrenEnded: Promise<void> | undefined;
  private retainedAt = 0;
  private isEnforcingRetention = false;
  private hasServed = false;

  /** Becomes the project's host and takes up its runs. Resolves to `undefined` if another process is the host. */
  static async open(options: HostOptions): Promise<Orchestrator | undefined> {
    // Desktop VS Code's Node would take a project's `.asar` file for a folder, and fail to copy or remove it.
    Object.assign(process, { noAsar: true });

    const { project, kind } = options;
    checkIsInPlace(project);
    const sockets = socketPaths(project.store);
    const journal = Journal.open(project.store);
    if (!journal) return undefined;

    let orchestrator: Orchestrator | undefined;
    try {
      claimStore(project);
      const self: HostProcess = { ...(await identifySelf()), kind };
      await writeFileAtomic(hostProcessFile(project.store), JSON.stringify(self), { fsync: false });
      await takeOver(project, journal);

      orchestrator = new Orchestrator(options, journal, sockets);
      await orchestrator.listen();
      return orchestrator;
    } catch (error) {
      orchestrator?.close();
      journal.close();
      throw error instanceof LanesError ? error : unwritableStore(project.store, error);
    }
  }

  private constructor(options: HostOptions, journal: Journal, sockets: { host: string; tmux: string }) {
    const { project, runtime, kind, onDemand } = options;
    this.options = options;
    this.journal = journal;
    this.listener = new Listener(project.store, sockets.host, (socket) => this.accept(socket));
    this.closed = once(this.closing.signal, "abort")
      .then(() => this.childrenEnded)
      .then(() => this.closing.signal.reason.cause);

    const terminals = new TerminalBackend();
    const standbys = new Standbys(project.store, runtime);
    const tmux = new TmuxBackend({
      socket: sockets.tmux,
      serverFile: join(project.store, "tmux-server.json"),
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
    const isUninstalled = (): boolean => installationOf(runtime.folder) === "removed";
    const schedules = new Schedules({ ...services, isUninstalled }, runs, orderTaker(starter, drivers));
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
      stepDown: () => {
        const message =
          "A newer Pi Lanes has taken over this project. Start this command again to host with that.";
        services.log(`Pi Lanes ${version} closes for a newer version.`);
        setTimeout(() => this.close(new LanesError("host_outdated", message)), 10);
      },
    };

    // Later, so that the call which met the damage gets its answer.
    journal.file.onDamage = (error) => setTimeout(() => this.close(error), 100);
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
    this.listener.close();
    this.journal.close();
  }

  private async listen(): Promise<void> {
    const { kind } = this.options;

    // A store that cannot take this says so by other ways.
    const keepRuntime = (): void => void markInUse(this.options.runtime).catch(() => {});
    const daily = setInterval(keepRuntime, dayMs).unref();
    this.closing.signal.addEventListener("abort", () => clearInterval(daily));
    keepRuntime();

    await this.listener.ensure();
    this.inspectRegularly();

    if (!this.parts.drivers.isIdle)
      this.parts.services.log(`Pi Lanes ${version} (${kind}) takes up the interrupted runs.`);
    // The children of a journal that was lost leave as they rejoin, and their tmux server must then go too.
    if (this.journal.notices().length > 0) void this.restIfIdle();
    this.closeIfIdle();
  }

  private inspectRegularly(): void {
    let lastFailure: string | undefined;

    const inspect = async (): Promise<void> => {
      try {
        this.closeIfStranded();
        if (!this.closing.signal.aborted) await this.listener.ensure();
      } catch (error) {
        if (messageOf(error) !== lastFailure) this.parts.services.log(`Cannot listen: ${messageOf(error)}`);
        lastFailure = messageOf(error);
      }
    };
    // This timer keeps the process alive, also while it has no socket.
    const timer = setInterval(inspect, inspectEveryMs);
    this.closing.signal.addEventListener("abort", () => clearInterval(timer));
  }

  /**
   * A host whose checkout or store has gone closes, and ends its children. They would otherwise work on whatever is at
   * the old path now, or spend money on answers that cannot be saved.
   */
  private closeIfStranded(): void {
    const cause = this.closing.signal.aborted ? undefined : this.whyStranded();
    if (!cause) return;

    const { runs, services } = this.parts;
    const children = runs.active().flatMap(({ state }) => [...state.children.values()]);
    services.log(cause.message);
    this.close(cause);
    this.childrenEnded = endAttempts(children)
      .then(() => services.backends.tmux.rest())
      .catch((error: unknown) => services.log(messageOf(error)));
  }

  private whyStranded(): LanesError | undefined {
    const { project } = this.options;
    try {
      if (this.journal.file.isRemoved) return storeRemoved(project.store, process.pid);
      // This also covers a folder that has become a git repository since the host started.
      claimStore(project);
      return undefined;
    } catch (error) {
      // Any other failure, such as a network drive that does not answer, proves nothing.
      return hasCode(error, "checkout_moved") ? (error as LanesError) : undefined;
    }
  }

  private accept(socket: Socket): void {
    const onAnswered = (error: unknown): void => {
      // If the store or the checkout went during the call, the client must hear of that and not of a missing file.
      if (error) this.closeIfStranded();
      if (error && !(error instanceof LanesError))
        this.parts.services.log((error as Error).stack ?? messageOf(error));
      this.closeIfIdle();
    };
    const beforeCall = (): void => {
      this.closeIfStranded();
      this.closing.signal.throwIfAborted();
    };
    const session = new Session(socket, (self) => handlersFor(this.parts, self), { beforeCall, onAnswered });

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
    if (!this.options.onDemand || this.closing.signal.aborted) return;
    if (this.hasWork || this.isEnforcingRetention) return;

    const isNeeded = ({ role, callsUnderWay }: Session): boolean =>
      callsUnderWay > 0 || (role !== "window" && role !== "standby");
    if ([...this.sessions].some(isNeeded)) return;

    const onlyAnswered =
      this.hasServed && !this.parts.drivers.hasWorked && this.sessions.size === 0 && this.mirror.isBlank;
    this.idleTimer = setTimeout(() => this.hasWork || this.close(), onlyAnswered ? 0 : lingerMs);
  }
}
