import type {
  AgentBeforeSettleEventResult,
  BoundaryState,
  ExtensionAPI,
  ExtensionContext,
} from "@earendil-works/pi-coding-agent";
import type { Message } from "../api/notifications.ts";
import { messageIdsIn, messageType, noteType, type TranscriptEntry } from "../pi-support/session-entries.ts";

/** pi has no event for a change in its editor, and none that follows the end of a compaction. */
const lookEveryMs = 200;
/** A hang-up aborts the turn just as Esc does, but pi shuts down within a moment of it. */
export const outlivesAbortMs = 500;

export interface InboxOwner {
  /** `isIdle` says that a letter would start a turn. */
  mayDeliver: (context: ExtensionContext, isIdle: boolean) => boolean;
}

/** Chooses among the letters that are due, each of which comes from some source. */
export type Choice = (message: Message, source: string) => boolean;

export function isPrinting({ mode }: ExtensionContext): boolean {
  return mode === "print" || mode === "json";
}

/**
 * Gets letters into a pi's conversation, once each. They are written at pi's own boundaries and never wait in its
 * queue, which an Esc or a crash would empty. So a letter is either in the session or still due.
 */
export class Inbox {
  private readonly owner: InboxOwner;
  private readonly sources = new Map<string, Message[]>();
  private readonly seen = new Set<string>();
  /** Handed to pi, or to a tool, in this turn. Any that the session lacks when the turn is over are due again. */
  private readonly underWay = new Set<string>();
  private readonly listeners = new Set<() => void>();
  private session: { pi: ExtensionAPI; context: ExtensionContext } | undefined;
  private timer: NodeJS.Timeout | undefined;
  private quietUntil = 0;

  constructor(owner: InboxOwner) {
    this.owner = owner;
  }

  /** Before any handler that should find the inbox up to date. */
  attach(pi: ExtensionAPI): void {
    pi.on("session_start", (_event, context) => {
      this.session = { pi, context };
      this.changed();
    });
    pi.on("session_shutdown", () => {
      this.session = undefined;
      this.changed();
    });

    // They follow the message that starts the turn, in the same request.
    pi.on("before_agent_start", (_event, context) => {
      const isDue: Choice = ({ timing }) => timing !== "turn";
      if (this.due(isDue).length === 0 || !this.owner.mayDeliver(context, false)) return;
      for (const message of this.take(isDue))
        pi.sendMessage(customMessageOf(message), { deliverAs: "nextTurn" });
    });
    pi.on("turn_end", (event, context) => this.atBoundary(event, context, ({ timing }) => timing !== "turn"));
    pi.on("agent_before_settle", (event, context) => this.atBoundary(event, context, () => true));

    pi.on("before_provider_request", () => this.changed());
    pi.on("agent_settled", ({ aborted }) => {
      if (aborted) this.quietUntil = performance.now() + outlivesAbortMs;
      this.underWay.clear();
      this.changed();
    });
  }

  /** Replaces all that this source has offered. Letters that have been had are passed over. */
  offer(source: string, messages: Message[]): void {
    if (messages.length > 0) this.sources.set(source, messages);
    else this.sources.delete(source);
    this.changed();
  }

  /** Those that the session does not hold. */
  unseen<Item extends { id: string }>(items: Item[]): Item[] {
    const isNew = ({ id }: Item): boolean => !this.seen.has(id);
    if (this.session && items.some(isNew)) {
      const entries = this.session.context.sessionManager.getEntries() as TranscriptEntry[];
      for (const id of messageIdsIn(entries)) this.seen.add(id);
    }
    return items.filter(isNew);
  }

  /** Whether a letter is due that calls for an answer. */
  hasWaking(choice: Choice = () => true): boolean {
    return this.due(choice).some(({ timing }) => timing !== "quiet");
  }

  /** For a tool that gives the letters as its result, with their ids in its details. */
  take(choice: Choice): Message[] {
    const messages = this.due(choice);
    for (const { id } of messages) this.underWay.add(id);
    return messages;
  }

  /** Calls back whenever letters may have come or been read. Gives the way to stop that. */
  onChange(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  /** Resolves to `false` if the signal aborts or the session ends first. */
  async until(condition: () => boolean, signal?: AbortSignal): Promise<boolean> {
    const { promise, resolve } = Promise.withResolvers<boolean>();
    const look = (): void => {
      if (!this.session || signal?.aborted) resolve(false);
      else if (condition()) resolve(true);
    };

    const stop = this.onChange(look);
    signal?.addEventListener("abort", look);
    look();
    return promise.finally(() => {
      stop();
      signal?.removeEventListener("abort", look);
    });
  }

  /** Starts a turn of an idle pi with what is due, or if all of that is quiet, only adds it. */
  wake(): void {
    const [first] = this.due(({ timing }) => timing !== "quiet");
    // The others follow as the turn starts.
    for (const message of this.take(({ id }) => !first || id === first.id))
      this.session?.pi.sendMessage(customMessageOf(message), { triggerTurn: first !== undefined });
  }

  /** What is due can also change by the hand of its owner. */
  changed(): void {
    clearTimeout(this.timer);
    for (const listener of [...this.listeners]) listener();
    if (this.session && this.due(() => true).length > 0) this.timer = setTimeout(() => this.look()).unref();
  }

  private due(choice: Choice): Message[] {
    return [...this.sources].flatMap(([source, messages]) =>
      this.unseen(messages).filter((message) => !this.underWay.has(message.id) && choice(message, source)),
    );
  }

  private look(): void {
    const context = this.session?.context;
    if (!context) return;

    const isFree = context.isIdle() && performance.now() >= this.quietUntil;
    if (!this.owner.mayDeliver(context, true) || !isFree) {
      this.timer = setTimeout(() => this.look(), lookEveryMs).unref();
      return;
    }
    this.wake();
    this.changed();
  }

  private atBoundary(
    { outcome, entries }: BoundaryState,
    context: ExtensionContext,
    choice: Choice,
  ): AgentBeforeSettleEventResult | undefined {
    const isOver = outcome !== "completed" || context.signal?.aborted;
    if (isOver || !this.hasWaking(choice) || !this.owner.mayDeliver(context, false)) return undefined;

    const messages = this.take(choice).map((message) => ({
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
