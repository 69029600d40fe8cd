import { type Message, notificationsOf, type Reader, type RunNotification } from "../../api/notifications.ts";
import { applyChange, hasSettled, type RunChange, type RunView } from "../../api/runs.ts";
import { hasCode, messageOf } from "../../base/errors.ts";
import { Client, type ClientOptions, type Host } from "../../client/client.ts";
import type { Environment } from "../../platform/environment.ts";
import type { Inbox } from "../inbox.ts";
import type { RunRegistry } from "./registry.ts";
import { tell } from "./telling.ts";

const reconnectMs = 5000;

export interface RunWatcherParts {
  registry: RunRegistry;
  inbox: Inbox;
  reach: Pick<ClientOptions, "store" | "spawnHost" | "timeoutMs">;
  /** For each new host, unless a bridge sees to that. */
  env?: Environment;
  reader: () => Reader;
}

/** Watches a session's open runs, and turns their news into letters. It is connected only while it has to be. */
export class RunWatcher {
  /** The open runs, and those nested in them. */
  readonly views = new Map<string, RunView>();
  /** Why no host can be had. */
  trouble: string | undefined;

  private readonly parts: RunWatcherParts;
  /** Runs whose end is to be shown without waking the model. */
  private readonly muted = new Set<string>();
  /** Runs that are being started or resumed, and so are not yet as they will be. */
  private readonly changes = new Set<{ run: string }>();
  private readonly texts = new Map<string, string | Promise<void>>();
  private client: Client | undefined;
  private users = 0;
  private isClosed = false;

  constructor(parts: RunWatcherParts) {
    this.parts = parts;
    parts.inbox.onChange(() => this.closeWhatIsRead());
  }

  /** Whether there is news to come that the model must have. */
  get isAwaiting(): boolean {
    return this.parts.registry.open.some((id) => this.awaits(id));
  }

  /** The model cannot answer it while any of its calls blocks. */
  get hasUnreadQuestion(): boolean {
    const views = this.parts.registry.open.flatMap((id) => this.views.get(id) ?? []);
    return views
      .flatMap((view) => this.unread(view))
      .some((notifications) => notifications.type === "said" && notifications.message.isOpen);
  }

  awaits(id: string): boolean {
    const view = this.views.get(id);
    if (!this.parts.registry.open.includes(id)) return false;
    if (!view || !hasSettled(view) || this.isChanging(id)) return true;
    return this.unread(view).some(({ wakes }) => wakes);
  }

  /** Nothing of it is at work, as far as we have heard. */
  hasSettled(id: string): boolean {
    const view = this.views.get(id);
    return view ? hasSettled(view) : !this.awaits(id);
  }

  /** Takes up the runs that the session had open, and resolves once their news is in the inbox. Never rejects. */
  async resume(): Promise<void> {
    if (this.isClosed || this.parts.registry.open.length === 0) return;
    await this.using((client) => client.stayConnected());
    await Promise.all([...this.texts.values()]);
  }

  async using<Value>(work: (client: Client) => Promise<Value>): Promise<Value> {
    this.users++;
    this.client ??= new Client({
      ...this.parts.reach,
      role: "lead",
      handlers: { changed: ({ runs }) => this.note(runs) },
      onConnect: (host) => this.onConnect(host),
      onLost: (error) => this.lose(error),
      reconnectMs,
    });

    try {
      return await work(this.client);
    } finally {
      this.users--;
      this.hangUpIfDone();
    }
  }

  /** Does what starts a run or sets it going again, having first written down that its news is owed. */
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
        await this.watch(client, run).catch((error: unknown) => this.lose(error));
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
    this.trouble = undefined;
    this.post();
  }

  private async watch(host: Pick<Client, "call">, run: string): Promise<void> {
    try {
      await host.call("watch", { run });
    } catch (error) {
      if (!hasCode(error, "not_found", "record_damaged")) throw error;
      // It was refused, or we died before we asked for it.
      this.forget(run);
    }
  }

  private lose(error: unknown): void {
    if (this.isClosed) return;
    this.trouble = messageOf(error);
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
      if (view && !this.isChanging(id))
        inbox.offer(
          id,
          this.unread(view).flatMap((notifications) => this.messageOfNotification(view, notifications) ?? []),
        );
    }
    inbox.changed();
  }

  /** Some news needs more from the host, and is posted once that is here. */
  private messageOfNotification(view: RunView, notifications: RunNotification): Message | undefined {
    const { id, wakes } = notifications;
    const text = this.texts.get(id);
    if (typeof text === "string")
      return { id, text, timing: notifications.type === "interrupted" ? "turn" : wakes ? "step" : "quiet" };
    if (text) return undefined;

    const written = this.using((client) => tell(client, view, notifications)).then(
      (told) => {
        this.texts.set(id, told);
        this.trouble = undefined;
        this.post();
      },
      (error: unknown) => {
        this.texts.delete(id);
        this.lose(error);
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
    this.hangUpIfDone();
  }

  private forget(run: string): void {
    if (this.isClosed) return;
    this.parts.registry.mark(run, false);
    this.parts.inbox.offer(run, []);
  }

  private hangUpIfDone(): void {
    if (this.users > 0 || this.parts.registry.open.length > 0) return;
    this.client?.close();
    this.client = undefined;
    this.trouble = undefined;
    this.views.clear();
    this.texts.clear();
  }
}
