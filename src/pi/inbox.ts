import type {
  AgentBeforeSettleEventResult,
  BoundaryState,
  ExtensionAPI,
  ExtensionContext,
} from "@earendil-works/pi-coding-agent";
import type { Message } from "../api/notifications.ts";
import { messageIdsIn, messageType, noteType, type PiEntry } from "../pi-support/session-entries.ts";
import type { CallerInbox, MessageFilter } from "../tools/caller.ts";

/** pi has no event for a change in its editor or for the end of a compaction, so the inbox polls. */
const pollMs = 200;
/** Closing the terminal aborts the turn just as Esc does, but pi then shuts down within this time. */
export const outlivesAbortMs = 500;

/** Decides whether messages may be delivered now. `isIdle` says that a message would start a turn. */
type MayDeliver = (context: ExtensionContext, isIdle: boolean) => boolean;

export function isPrinting({ mode }: ExtensionContext): boolean {
  return mode === "print" || mode === "json";
}

/**
 * Delivers each message into pi's conversation exactly once. Messages are written between pi's steps and never wait in
 * its queue, which Esc or a crash would empty. So a message is either in the session or still pending.
 */
export class Inbox implements CallerInbox {
  private readonly mayDeliver: MayDeliver;
  private readonly sources = new Map<string, Message[]>();
  private readonly seen = new Set<string>();
  /** Messages that were handed to pi or a tool in this turn. Any that do not reach the session are delivered again. */
  private readonly inFlight = new Set<string>();
  private readonly listeners = new Set<() => void>();
  private session: { pi: ExtensionAPI; context: ExtensionContext } | undefined;
  private timer: NodeJS.Timeout | undefined;
  private quietUntil = 0;

  constructor(mayDeliver: MayDeliver) {
    this.mayDeliver = mayDeliver;
  }

  /** Registers the handlers. Call this before registering any handler that needs an up-to-date inbox. */
  attach(pi: ExtensionAPI): void {
    pi.on("session_start", (_event, context) => {
      this.session = { pi, context };
      this.changed();
    });
    pi.on("session_shutdown", () => {
      this.session = undefined;
      this.changed();
    });

    // These messages follow the one that starts the turn, in the same request.
    pi.on("before_agent_start", (_event, context) => {
      const isDue: MessageFilter = ({ timing }) => timing !== "turn";
      if (this.due(isDue).length === 0 || !this.mayDeliver(context, false)) return;
      for (const message of this.take(isDue))
        pi.sendMessage(customMessageOf(message), { deliverAs: "nextTurn" });
    });
    pi.on("turn_end", (event, context) => this.atBoundary(event, context, ({ timing }) => timing !== "turn"));
    pi.on("agent_before_settle", (event, context) => this.atBoundary(event, context, () => true));

    pi.on("before_provider_request", () => this.changed());
    pi.on("agent_settled", ({ aborted }) => {
      if (aborted) this.quietUntil = performance.now() + outlivesAbortMs;
      this.inFlight.clear();
      this.changed();
    });
  }

  offer(source: string, messages: Message[]): void {
    if (messages.length > 0) this.sources.set(source, messages);
    else this.sources.delete(source);
    this.changed();
  }

  unseen<Item extends { id: string }>(items: Item[]): Item[] {
    const isNew = ({ id }: Item): boolean => !this.seen.has(id);
    if (this.session && items.some(isNew)) {
      const entries = this.session.context.sessionManager.getEntries() as PiEntry[];
      for (const id of messageIdsIn(entries)) this.seen.add(id);
    }
    return items.filter(isNew);
  }

  hasWakingMessage(filter: MessageFilter = () => true): boolean {
    return this.due(filter).some(({ timing }) => timing !== "quiet");
  }

  take(filter: MessageFilter): Message[] {
    const messages = this.due(filter);
    for (const { id } of messages) this.inFlight.add(id);
    return messages;
  }

  onChange(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  async until(condition: () => boolean, signal?: AbortSignal): Promise<boolean> {
    const { promise, resolve } = Promise.withResolvers<boolean>();
    const check = (): void => {
      if (!this.session || signal?.aborted) resolve(false);
      else if (condition()) resolve(true);
    };

    const stop = this.onChange(check);
    signal?.addEventListener("abort", check);
    check();
    return promise.finally(() => {
      stop();
      signal?.removeEventListener("abort", check);
    });
  }

  /** Starts a turn in an idle pi with the pending messages. If all of them are quiet, it only adds them. */
  wake(): void {
    const [first] = this.due(({ timing }) => timing !== "quiet");
    // The other messages follow when the turn starts.
    for (const message of this.take(({ id }) => !first || id === first.id))
      this.session?.pi.sendMessage(customMessageOf(message), { triggerTurn: first !== undefined });
  }

  changed(): void {
    clearTimeout(this.timer);
    for (const listener of [...this.listeners]) listener();
    if (this.session && this.due(() => true).length > 0) this.timer = setTimeout(() => this.poll()).unref();
  }

  private due(filter: MessageFilter): Message[] {
    return [...this.sources].flatMap(([source, messages]) =>
      this.unseen(messages).filter((message) => !this.inFlight.has(message.id) && filter(message, source)),
    );
  }

  private poll(): void {
    const context = this.session?.context;
    if (!context) return;

    const isFree = context.isIdle() && performance.now() >= this.quietUntil;
    if (!this.mayDeliver(context, true) || !isFree) {
      this.timer = setTimeout(() => this.poll(), pollMs).unref();
      return;
    }
    this.wake();
    this.changed();
  }

  private atBoundary(
    { outcome, entries }: BoundaryState,
    context: ExtensionContext,
    filter: MessageFilter,
  ): AgentBeforeSettleEventResult | undefined {
    const isOver = outcome !== "completed" || context.signal?.aborted;
    if (isOver || !this.hasWakingMessage(filter) || !this.mayDeliver(context, false)) return undefined;

    const messages = this.take(filter).map((message) => ({
      type: "custom_message" as const,
      ...customMessageOf(message),
    }));
    return { entries: [...entries, ...messages], continue: true };
  }
}

function customMessageOf({ id, text, timing }: Message): Parameters<ExtensionAPI["sendMessage"]>[0] {
  const customType = timing === "quiet" ? noteType : messageType;
  return { customType, content: text, display: true, details: { letters: [id] } };
}
