import { type Letter, type News, newsOf, type Reader } from "../../api/notifications.ts";
import { applyChange, hasSettled, type RunChange, type RunView } from "../../api/runs.ts";
import { hasCode, messageOf } from "../../base/errors.ts";
import { Client, type ClientOptions, type Host } from "../../client/client.ts";
import type { Environment } from "../../platform/environment.ts";
import type { Inbox } from "../inbox.ts";
import type { Ledger } from "./registry.ts";
import { tell } from "./telling.ts";

const redialMs = 5000;

export interface FollowingParts {
  ledger: Ledger;
  inbox: Inbox;
  reach: Pick<ClientOptions, "store" | "summon" | "patienceMs">;
  /** For each new host, unless a bridge sees to that. */
  env?: Environment;
  reader: () => Reader;
}

/** Watches a session's open runs, and turns their news into letters. It is connected only while it has to be. */
export class Following {
  /** The open runs, and those nested in them. */
  readonly views = new Map<string, RunView>();
  /** Why no host can be had. */
  trouble: string | undefined;

  private readonly parts: FollowingParts;
  /** Runs whose end is to be shown without waking the model. */
  private readonly hushed = new Set<string>();
  /** Runs that are being started or resumed, and so are not yet as they will be. */
  private readonly changes = new Set<{ run: string }>();
  private readonly texts = new Map<string, string | Promise<void>>();
  private client: Client | undefined;
  private users = 0;
  private isClosed = false;

  constructor(parts: FollowingParts) {
    this.parts = parts;
    parts.inbox.onChange(() => this.closeWhatIsRead());
  }

  /** Whether there is news to come that the model must have. */
  get isAwaiting(): boolean {
    return this.parts.ledger.open.some((id) => this.awaits(id));
  }

  /** The model cannot answer it while any of its calls blocks. */
  get hasUnreadQuestion(): boolean {
    const views = this.parts.ledger.open.flatMap((id) => this.views.get(id) ?? []);
    return views
      .flatMap((view) => this.unread(view))
      .some((news) => news.type === "said" && news.message.isOpen);
  }

  awaits(id: string): boolean {
    const view = this.views.get(id);
    if (!this.parts.ledger.open.includes(id)) return false;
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
    if (this.isClosed || this.parts.ledger.open.length === 0) return;
    await this.using((client) => client.stayConnected());
    await Promise.all([...this.texts.values()]);
  }

  async using<Value>(work: (client: Client) => Promise<Value>): Promise<Value> {
    this.users++;
    this.client ??= new Client({
      ...this.parts.reach,
      role: "lead",
      handlers: { changed: ({ runs }) => this.note(runs) },
      greet: (host) => this.greet(host),
      onLost: (error) => this.lose(error),
      redialMs,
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
    const { ledger } = this.parts;

    return this.using(async (client) => {
      await client.connect();
      const change = { run };
      this.changes.add(change);
      this.hushed.delete(run);
      ledger.mark(run, true);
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

  hush(run: string, isHushed = true): void {
    if (isHushed) this.hushed.add(run);
    else this.hushed.delete(run);
    this.post();
  }

  close(): void {
    this.isClosed = true;
    this.client?.close();
  }

  private isChanging(id: string): boolean {
    return [...this.changes].some(({ run }) => run === id);
  }

  private async greet(host: Host): Promise<void> {
    const { ledger, env } = this.parts;

    for (const run of ledger.open) {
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

  private unread(view: RunView): News[] {
    const news = newsOf(view, this.parts.reader());
    return this.parts.inbox
      .unseen(news)
      .map((each) => (each.type === "ended" && this.hushed.has(view.id) ? { ...each, wakes: false } : each));
  }

  private post(): void {
    if (this.isClosed) return;
    const { ledger, inbox } = this.parts;

    for (const id of ledger.open) {
      const view = this.views.get(id);
      if (view && !this.isChanging(id))
        inbox.offer(
          id,
          this.unread(view).flatMap((news) => this.letterOf(view, news) ?? []),
        );
    }
    inbox.changed();
  }

  /** Some news needs more from the host, and is posted once that is here. */
  private letterOf(view: RunView, news: News): Letter | undefined {
    const { id, wakes } = news;
    const text = this.texts.get(id);
    if (typeof text === "string")
      return { id, text, timing: news.type === "interrupted" ? "turn" : wakes ? "step" : "quiet" };
    if (text) return undefined;

    const written = this.using((client) => tell(client, view, news)).then(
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

    for (const id of this.parts.ledger.open) {
      const view = this.views.get(id);
      if (view && hasSettled(view) && !this.isChanging(id) && this.unread(view).length === 0) this.forget(id);
    }
    this.hangUpIfDone();
  }

  private forget(run: string): void {
    if (this.isClosed) return;
    this.parts.ledger.mark(run, false);
    this.parts.inbox.offer(run, []);
  }

  private hangUpIfDone(): void {
    if (this.users > 0 || this.parts.ledger.open.length > 0) return;
    this.client?.close();
    this.client = undefined;
    this.trouble = undefined;
    this.views.clear();
    this.texts.clear();
  }
}
