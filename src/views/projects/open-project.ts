import { basename } from "node:path";
import type * as vscode from "vscode";
import { type ApplyView, isUnfinishedTrain } from "../../api/handoffs.ts";
import type { LeadView } from "../../api/leads.ts";
import type { Library } from "../../api/methods.ts";
import { hasEnded, type RunChange, type RunView } from "../../api/runs.ts";
import type { ScheduleView } from "../../api/schedules.ts";
import { hasCode, messageOf } from "../../base/errors.ts";
import { Client, type Host } from "../../client/client.ts";
import { RunMirror } from "../../format/events.ts";
import type { Environment } from "../../platform/environment.ts";
import { hostLogFile, type Project } from "../../platform/project.ts";
import { installRuntime, type Runtime, startServe } from "../../platform/runtime.ts";
import type { Terminals } from "../terminals.ts";
import { windowEnvironment } from "./environment.ts";
import { type Hosting, startHosting } from "./hosting.ts";

export interface WindowParts {
  packageFolder: string;
  log: vscode.LogOutputChannel;
  terminals: Terminals;
}

export interface RunUpdate {
  project: OpenProject;
  run: RunView;
  /** Absent in the first update that the window receives for the run. */
  before?: RunView;
}

const runsPerPage = 20;

/** A project in this window. The window is always a client of the host, and becomes the host if the lock is free. */
export class OpenProject {
  readonly project: Project;
  name: string;
  /** The workspace folder, where runs start. It may be below the project's root. */
  readonly folder: string;
  /** Variables that are added to the window's environment. They contain no secret. */
  readonly extraEnvironment: Environment;
  readonly client: Client;
  /** Problems that affect the whole project. */
  notices: string[] = [];
  hasOlderRuns = false;
  isClosed = false;
  /** The apply that changed last comes first. */
  applies: ApplyView[] = [];
  leads: LeadView[] = [];
  schedules: ScheduleView[] = [];

  private readonly parts: WindowParts;
  private readonly onChange: (update?: RunUpdate) => void;
  private readonly mirrors = new Map<string, RunMirror>();
  /** Runs that use this window's environment. The window must send that environment again to each new host. */
  private readonly ownRuns = new Set<string>();
  /** Runs that are shown though they may be too old to be listed. */
  private readonly keptRuns = new Set<string>();
  private readonly terminalWatch: vscode.Disposable;
  private hosting: Hosting | undefined;
  private limit = runsPerPage;
  private relistAbove = Infinity;

  constructor(
    parts: WindowParts,
    place: { project: Project; folder: string; env?: Environment },
    onChange: OpenProject["onChange"],
  ) {
    this.parts = parts;
    this.project = place.project;
    this.name = basename(place.project.root);
    this.folder = place.folder;
    this.extraEnvironment = place.env ?? {};
    this.onChange = onChange;

    this.client = new Client({
      store: this.project.store,
      role: "window",
      packageFolder: parts.packageFolder,
      handlers: {
        changed: ({ runs, applies, leads, schedules }) => {
          this.leads = leads ?? this.leads;
          this.schedules = schedules ?? this.schedules;
          this.noteRuns(runs);
          this.noteApplies(applies);
          this.dropOldRuns();
          if (leads ?? schedules) this.onChange();
        },
        "terminal.open": (request) => parts.terminals.launch(request),
      },
      spawnHost: async () => {
        const runtime = this.runtime();
        this.hosting =
          (await startHosting({ project: this.project, runtime }, (error) => parts.log.error(error))) ??
          this.hosting;
        if (this.isClosed) await this.hosting?.close();
      },
      onConnect: (host) => this.onConnect(host),
      onLost: (error) => this.fail(error),
    });

    // If no host receives this call, the closed terminal counts as a crash and the child resumes.
    this.terminalWatch = parts.terminals.onDidClose((pid) => {
      this.client.connected?.call("window.terminalClosed", { pid }).catch(() => {});
    });
  }

  /** The environment for the runs that this window starts. */
  get env(): Environment {
    return { ...windowEnvironment(), ...this.extraEnvironment };
  }

  /** The runs, newest first. */
  get runs(): RunView[] {
    return [...this.mirrors.values()].map(({ view }) => view).sort((a, b) => b.startedAt - a.startedAt);
  }

  run(id: string): RunView | undefined {
    return this.mirrors.get(id)?.view;
  }

  /** Connects to the host. It never rejects: a failure becomes the project's notice. */
  async connect(): Promise<void> {
    await this.client.connect().catch((error: unknown) => this.fail(error));
  }

  listLibrary(options: { trusted?: boolean } = {}): Promise<Library> {
    return this.client.call("library.list", { env: this.env, cwd: this.folder, ...options });
  }

  adopt(run: string): void {
    this.ownRuns.add(run);
  }

  /** Keeps a run in view however old it is. Resolves once the run has been received. */
  async keepWatching(run: string): Promise<void> {
    await this.client.call("watch", { run });
    this.keptRuns.add(run);
  }

  async showOlderRuns(): Promise<void> {
    this.limit += runsPerPage;
    await this.watch(await this.client.connect());
  }

  /** Disconnects. If this window was hosting runs or schedules, a `serve` process takes them over. */
  async close(): Promise<void> {
    this.isClosed = true;
    this.terminalWatch.dispose();
    this.client.close();

    // `serve` starts from the installed runtime copy, because an update may have deleted the extension's folder.
    const { hosting } = this;
    if (hosting && (await hosting.close())) await startServe(hosting.runtime, this.project, this.env);
  }

  runtime(): Runtime {
    return installRuntime(this.parts.packageFolder, this.project);
  }

  private async onConnect(host: Host): Promise<void> {
    for (const run of this.ownRuns) await host.call("run.rejoin", { run, env: this.env });
    await this.watch(host);
    this.parts.log.info(
      `Connected to the host of ${this.project.root}. Its log is ${hostLogFile(this.project.store)}`,
    );
  }

  private async watch(host: Host): Promise<void> {
    const known = [...this.mirrors.keys()];
    this.relistAbove = Infinity;
    const { runs, notices, hasOlder } = await host.call("watch", { limit: this.limit });

    // The host sends no updates for a run that it did not list, so our copy would stay stale forever.
    for (const id of known) if (!runs.includes(id)) this.mirrors.delete(id);
    // This call fails if the host has a new journal without the run. The host's notice already says so.
    for (const run of this.keptRuns)
      if (!runs.includes(run)) await host.call("watch", { run }).catch(() => {});
    this.relistAbove = this.mirrors.size + 5 * runsPerPage;
    this.notices = notices;
    this.hasOlderRuns = hasOlder;
    this.onChange();
  }

  /** Drops old runs by listing the runs again. Otherwise a schedule would add runs for as long as the window is open. */
  private dropOldRuns(): void {
    const host = this.client.connected;
    if (!host || this.mirrors.size <= this.relistAbove) return;
    // If the connection is lost, the window asks the next host for a listing anyway.
    this.watch(host).catch(() => {});
  }

  private noteApplies(changed: ApplyView[]): void {
    if (changed.length === 0) return;

    const running = this.applies.filter(
      (apply) => isUnfinishedTrain(apply) && !changed.some(({ id }) => id === apply.id),
    );
    this.applies = [...changed.toReversed(), ...running];
    this.onChange();
  }

  private noteRuns(changes: RunChange[]): void {
    for (const change of changes) {
      const known = this.mirrors.get(change.id);
      const before = known?.view;
      const mirror = known ?? new RunMirror(change);
      this.mirrors.set(change.id, mirror);

      const events = mirror.apply(change);
      if (known || !hasEnded(change.state))
        for (const { text } of events) this.parts.log.info(`${change.id} ${text}`);
      if (hasEnded(change.state)) this.ownRuns.delete(change.id);
      this.onChange({ project: this, run: mirror.view, before });
    }
  }

  private fail(error: unknown): void {
    if (!this.notices.includes(messageOf(error))) this.parts.log.error(messageOf(error));
    this.notices = [messageOf(error)];
    // Each attempt waits several seconds for an answer. The attempt that succeeds clears the notice.
    if (hasCode(error, "host_frozen")) void this.client.stayConnected();
    this.onChange();
  }
}
