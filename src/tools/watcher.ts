import { type Message, notificationsOf, type Reader, type RunNotification } from "../api/notifications.ts";
import { applyChange, hasSettled, type RunChange, type RunView } from "../api/runs.ts";
import { hasCode, messageOf } from "../base/errors.ts";
import { Client, type ClientOptions, type Host } from "../client/client.ts";
import type { Environment } from "../platform/environment.ts";
import type { CallerInbox, OwnRuns } from "./caller.ts";
import { describeNotification } from "./messages.ts";

const reconnectMs = 5000;

interface RunWatcherParts {
  registry: OwnRuns;
  inbox: CallerInbox;
  hostAccess: Pick<ClientOptions, "store" | "spawnHost" | "timeoutMs">;
  /** The environment to send to each new host. It is absent in a child, where the bridge sends it. */
  env?: Environment;
  reader: () => Reader;
}

/** Watches a session's open runs, and turns their notifications into messages. It connects only when it must. */
export class RunWatcher {
  /** The open runs, and those nested in them. */
  readonly views = new Map<string, RunView>();
  /** Why no host can be reached. */
  hostError: string | undefined;

  private readonly parts: RunWatcherParts;
  /** Runs whose result is shown without waking the model. */
  private readonly muted = new Set<string>();
  /** Runs that are being started or resumed. Their views are out of date until that is done. */
  private readonly changes = new Set<{ run: string }>();
  private readonly texts = new Map<string, string | Promise<void>>();
  private client: Client | undefined;
  private users = 0;
  private isClosed = false;

  constructor(parts: RunWatcherParts) {
    this.parts = parts;
    parts.inbox.onChange(() => this.closeWhatIsRead());
  }

  /** Whether the model still has to receive a notification. */
  get isAwaiting(): boolean {
    return this.parts.registry.open.some((id) => this.awaits(id));
  }

  /** A waiting tool must return when this is true, because the model cannot answer while one of its calls blocks. */
  get hasUnreadQuestion(): boolean {
    const views = this.parts.registry.open.flatMap((id) => this.views.get(id) ?? []);
    return views
      .flatMap((view) => this.unread(view))
      .some((notification) => notification.type === "said" && notification.message.isOpen);
  }

  awaits(id: string): boolean {
    const view = this.views.get(id);
    if (!this.parts.registry.open.includes(id)) return false;
    if (!view || !hasSettled(view) || this.isChanging(id)) return true;
    return this.unread(view).some(({ wakes }) => wakes);
  }

  /** Returns whether nothing in the run is still running, according to the last update from the host. */
  hasSettled(id: string): boolean {
    const view = this.views.get(id);
    return view ? hasSettled(view) : !this.awaits(id);
  }

  /** Watches the session's open runs again, and resolves once their messages are in the inbox. Never rejects. */
  async resume(): Promise<void> {
    if (this.isClosed || this.parts.registry.open.length === 0) return;
    await this.using((client) => client.stayConnected());
    await Promise.all([...this.texts.values()]);
  }

  async using<Value>(work: (client: Client) => Promise<Value>): Promise<Value> {
    this.users++;
    this.client ??= new Client({
      ...this.parts.hostAccess,
      role: "lead",
      handlers: { changed: ({ runs }) => this.note(runs) },
      onConnect: (host) => this.onConnect(host),
      onLost: (error) => this.noteHostError(error),
      reconnectMs,
    });

    try {
      return await work(this.client);
    } finally {
      this.users--;
      this.disconnectIfDone();
    }
  }

  readonly call: Client["call"] = (method, params) => this.using((client) => client.call(method, params));

  /** Sends a request that starts or resumes a run. The run is marked as open first, so a crash loses no result. */
  async follow<Value>(run: string, effect: (client: Client) => Promise<Value>): Promise<Value> {
    const { registry } = this.parts;

    return this.using(async (client) => {
      await client.connect();
      const change = { run };
      this.changes.add(change);
      this.muted.delete(run);
      registry.mark(run, true);
      this.parts.inbox.changed();

      try {
        return await effect(client);
      } finally {
        await this.watch(client, run).catch((error: unknown) => this.noteHostError(error));
        this.changes.delete(change);
        this.post();
      }
    });
  }

  mute(run: string, isMuted = true): void {
    if (isMuted) this.muted.add(run);
    else this.muted.delete(run);
    this.post();
  }

  close(): void {
    this.isClosed = true;
    this.client?.close();
  }

  private isChanging(id: string): boolean {
    return [...this.changes].some(({ run }) => run === id);
  }

  private async onConnect(host: Host): Promise<void> {
    const { registry, env } = this.parts;

    for (const run of registry.open) {
      if (env) await host.call("run.rejoin", { run, env });
      if (this.views.has(run) || !this.isChanging(run)) await this.watch(host, run);
    }
    this.hostError = undefined;
    this.post();
  }

  private async watch(host: Pick<Client, "call">, run: string): Promise<void> {
    try {
      await host.call("watch", { run });
    } catch (error) {
      if (!hasCode(error, "not_found", "record_damaged")) throw error;
      // The host refused the run, or this process died before it sent the request.
      this.forget(run);
    }
  }

  private noteHostError(error: unknown): void {
    if (this.isClosed) return;
    this.hostError = messageOf(error);
    this.parts.inbox.changed();
  }

  private note(changes: RunChange[]): void {
    for (const change of changes) this.views.set(change.id, applyChange(this.views.get(change.id), change));
    this.post();
  }

  private unread(view: RunView): RunNotification[] {
    const notifications = notificationsOf(view, this.parts.reader());
    return this.parts.inbox
      .unseen(notifications)
      .map((each) => (each.type === "ended" && this.muted.has(view.id) ? { ...each, wakes: false } : each));
  }

  private post(): void {
    if (this.isClosed) return;
    const { registry, inbox } = this.parts;

    for (const id of registry.open) {
      const view = this.views.get(id);
      if (!view || this.isChanging(id)) continue;
      const messages = this.unread(view).flatMap((notification) => this.toMessage(view, notification) ?? []);
      inbox.offer(id, messages);
    }
    inbox.changed();
  }

  /** Returns the message if its text is ready. Otherwise it fetches the text, and posts the message later. */
  private toMessage(view: RunView, notification: RunNotification): Message | undefined {
    const { id, wakes } = notification;
    const text = this.texts.get(id);
    if (typeof text === "string")
      return { id, text, timing: notification.type === "interrupted" ? "turn" : wakes ? "step" : "quiet" };
    if (text) return undefined;

    const written = this.using((client) => describeNotification(client, view, notification)).then(
      (description) => {
        this.texts.set(id, description);
        this.hostError = undefined;
        this.post();
      },
      (error: unknown) => {
        this.texts.delete(id);
        this.noteHostError(error);
      },
    );
    this.texts.set(id, written);
    return undefined;
  }

  private closeWhatIsRead(): void {
    if (this.isClosed) return;

    for (const id of this.parts.registry.open) {
      const view = this.views.get(id);
      if (view && hasSettled(view) && !this.isChanging(id) && this.unread(view).length === 0) this.forget(id);
    }
    this.disconnectIfDone();
  }

  private forget(run: string): void {
    if (this.isClosed) return;
    this.parts.registry.mark(run, false);
    this.parts.inbox.offer(run, []);
  }

  private disconnectIfDone(): void {
    if (this.users > 0 || this.parts.registry.open.length > 0) return;
    this.client?.close();
    this.client = undefined;
    this.hostError = undefined;
    this.views.clear();
    this.texts.clear();
  }
}
