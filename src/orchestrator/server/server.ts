import { once } from "node:events";
import type { Socket } from "node:net";
import type { HostInfo } from "../../api/runs.ts";
import { hasCode, LanesError, messageOf } from "../../base/errors.ts";
import { limits } from "../../base/limits.ts";
import { version } from "../../base/version.ts";
import { userScope } from "../../config/trust.ts";
import { storeRemoved } from "../../platform/host-process.ts";
import { Peer } from "../../platform/peer.ts";
import type { Project } from "../../platform/project.ts";
import { markInUse, type Runtime } from "../../platform/runtime.ts";
import { LabelSync } from "../labels/mirror.ts";
import { repeat } from "../ports/clock.ts";
import type { Display } from "../ports/display.ts";
import type { WarmProcessRegistry } from "../ports/executor.ts";
import { dayMs, enforceRetention, retentionCutoff } from "../retention/retention.ts";
import { claimStore } from "../startup/claim.ts";
import { endOpenAttempts } from "../startup/end-attempts.ts";
import type { Run } from "../state/run.ts";
import type { Journal } from "../storage/journal.ts";
import { logInternalErrors } from "./call-log.ts";
import { handlersFor } from "./handlers.ts";
import type { Engine, HostParts } from "./host-parts.ts";
import { Listener } from "./listener.ts";
import { Session } from "./session.ts";

export interface HostOptions {
  project: Project;
  runtime: Runtime;
  kind: HostInfo["kind"];
  /** The host closes by itself once nothing needs it. */
  onDemand?: boolean;
}

/** How long a host that was started on demand stays for the next command. */
const lingerMs = 3000;
/** How often the host checks that its checkout, its store and its socket are still there. */
const inspectEveryMs = 1000;

export interface ServerParts {
  engine: Engine;
  warmProcesses: WarmProcessRegistry;
  displays: Display[];
  /** The path on which the server listens. */
  socket: string;
  /** Controls the engine's `closing` signal. */
  closing: AbortController;
}

/** Serves one project's API for as long as this process holds the journal's lock, and decides when the host closes. */
export class Server {
  /** Resolves once the lock is released. The value is the cause, if nobody asked the host to close. */
  readonly closed: Promise<LanesError | undefined>;
  /** Whether any work was unfinished when the host closed. */
  hadWork = false;
  private readonly options: HostOptions;
  private readonly journal: Journal;
  private readonly parts: HostParts;
  private readonly labelSync: LabelSync;
  private readonly closing: AbortController;
  private readonly listener: Listener;
  private readonly sessions = new Set<Session>();
  private idleTimer: NodeJS.Timeout | undefined;
  /** Resolves once the children have been ended, if this host had to end them as it closed. */
  private childrenEnded: Promise<void> | undefined;
  private retainedAt = 0;
  private isEnforcingRetention = false;
  private hasServed = false;

  constructor(options: HostOptions, { engine, warmProcesses, displays, socket, closing }: ServerParts) {
    const { project, kind, onDemand } = options;
    const { services, runs, controllers, applies, schedules, leads, mains } = engine;
    this.options = options;
    this.closing = closing;
    this.journal = runs.journal;
    this.listener = new Listener(project.store, socket, (socket) => this.accept(socket));
    this.closed = once(this.closing.signal, "abort")
      .then(() => this.childrenEnded)
      .then(() => this.closing.signal.reason.cause);

    controllers.on("idle", (run) => {
      void this.releaseIfIdle();
      void this.enforceRetention(run);
    });
    mains.on("idle", () => void this.releaseIfIdle());
    applies.on("idle", () => this.closeIfIdle());
    schedules.records.on("changed", () => this.closeIfIdle());
    this.labelSync = new LabelSync(services, { runs, leads, applies }, displays);

    const describeSelf = (): HostInfo | null =>
      onDemand && !controllers.hasWorked && schedules.isIdle && leads.present().length === 0
        ? null
        : { pid: process.pid, kind };
    this.parts = {
      ...engine,
      kind,
      warmProcesses,
      describeSelf,
      // The delay lets the call get its answer first.
      makeWay: () => void (onDemand && setTimeout(() => this.close(), 10)),
      stepDown: () => {
        const message =
          "A newer Pi Lanes has taken over this project. Run this command again to host with the new version.";
        services.log(`Pi Lanes ${version} is closing so that a newer version can take over.`);
        setTimeout(() => this.close(new LanesError("host_outdated", message)), 10);
      },
    };

    // The delay lets the call that found the damage get its answer first.
    this.journal.file.onDamage = (error) => setTimeout(() => this.close(error), 100);
  }

  private get hasWork(): boolean {
    const { controllers, applies, schedules } = this.parts;
    return !controllers.isIdle || !applies.isIdle || !schedules.isIdle;
  }

  /** Closes at once, as a crash would. The children keep running, and the next host finds them. */
  close(cause?: LanesError): void {
    if (this.closing.signal.aborted) return;
    this.hadWork = this.hasWork;
    this.closing.abort(Object.assign(new LanesError("host_unreachable", "This host has closed."), { cause }));

    clearTimeout(this.idleTimer);
    for (const { peer } of this.sessions) peer.close();
    this.listener.close();
    this.journal.close();
  }

  async listen(): Promise<void> {
    const { kind, runtime } = this.options;
    const { controllers, services } = this.parts;

    // If the store is not writable, the journal reports that.
    const keepRuntime = (): void => void markInUse(runtime).catch(() => {});
    repeat(services.clock, dayMs, this.closing.signal, keepRuntime);
    keepRuntime();

    await this.listener.ensure();
    this.inspectRegularly();

    if (!controllers.isIdle) services.log(`Pi Lanes ${version} (${kind}) continues the interrupted runs.`);
    // If the journal was lost, its children exit when they rejoin. Their tmux server must then end too.
    if (this.journal.notices().length > 0) void this.releaseIfIdle();
    this.closeIfIdle();
  }

  private inspectRegularly(): void {
    let lastFailure: string | undefined;

    const inspect = async (): Promise<void> => {
      try {
        this.closeIfStranded();
        if (!this.closing.signal.aborted) await this.listener.ensure();
      } catch (error) {
        if (messageOf(error) !== lastFailure)
          this.parts.services.log(`The host cannot listen on its socket: ${messageOf(error)}`);
        lastFailure = messageOf(error);
      }
    };
    // This timer keeps the process alive, even while the host has no socket.
    const timer = setInterval(inspect, inspectEveryMs);
    this.closing.signal.addEventListener("abort", () => clearInterval(timer));
  }

  /**
   * Closes the host and ends its children if the checkout or the store has gone. The children would otherwise work on
   * whatever is at the old path now, or spend money on answers that cannot be saved.
   */
  private closeIfStranded(): void {
    const cause = this.closing.signal.aborted ? undefined : this.whyStranded();
    if (!cause) return;

    const { runs, services } = this.parts;
    const children = runs.active().flatMap(({ state }) => [...state.children.values()]);
    services.log(cause.message);
    this.close(cause);
    this.childrenEnded = endOpenAttempts(services.executor, children)
      .then(() => services.executor.release())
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
      // If the store or the checkout disappeared during the call, report that instead of a missing file.
      if (error) this.closeIfStranded();
      this.closeIfIdle();
    };
    const beforeCall = (): void => {
      this.closeIfStranded();
      this.closing.signal.throwIfAborted();
    };
    const session = new Session(
      (answer) => new Peer(socket, logInternalErrors(answer, this.parts.services.log), limits.messageBytes),
      (self) => handlersFor(this.parts, self),
      { beforeCall, onAnswered },
    );

    this.sessions.add(session);
    this.hasServed = true;
    void session.peer.closed.then(() => {
      this.sessions.delete(session);
      this.closeIfIdle();
    });
    this.closeIfIdle();
  }

  /** Deletes expired data at most once a day, using the settings of a run that has just been finalized. */
  private async enforceRetention(run: Run): Promise<void> {
    const { services } = this.parts;
    if (Date.now() - this.retainedAt < dayMs) return;
    this.retainedAt = Date.now();
    this.isEnforcingRetention = true;

    try {
      const scope = await userScope(services.project, {
        PI_CODING_AGENT_DIR: run.state.spec.agentDirectory,
      });
      const trusted = scope.trusted || run.state.spec.trusted;
      await enforceRetention(this.parts, await retentionCutoff(this.parts.runs, { ...scope, trusted }));
    } catch (error) {
      if (!this.closing.signal.aborted)
        services.log(`The host could not delete expired data: ${messageOf(error)}`);
    }
    this.isEnforcingRetention = false;
    this.closeIfIdle();
  }

  private async releaseIfIdle(): Promise<void> {
    if (!this.parts.controllers.isIdle) return;
    await this.parts.services.executor.release();
    this.closeIfIdle();
  }

  /** Schedules the close of an on-demand host. An idle pool does not need it, and a window can host by itself. */
  private closeIfIdle(): void {
    clearTimeout(this.idleTimer);
    if (!this.options.onDemand || this.closing.signal.aborted) return;
    if (this.hasWork || this.isEnforcingRetention) return;

    const isNeeded = ({ role, callsUnderWay }: Session): boolean =>
      callsUnderWay > 0 || (role !== "window" && role !== "warm");
    if ([...this.sessions].some(isNeeded)) return;

    const onlyAnswered =
      this.hasServed &&
      !this.parts.controllers.hasWorked &&
      this.sessions.size === 0 &&
      this.labelSync.isBlank;
    this.idleTimer = setTimeout(() => this.hasWork || this.close(), onlyAnswered ? 0 : lingerMs);
  }
}
