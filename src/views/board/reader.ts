import type { TranscriptItem, TranscriptPage } from "../../api/transcript.ts";
import { messageOf } from "../../base/errors.ts";
import { oneLine, plainText } from "../../base/text.ts";
import type { Client } from "../../client/client.ts";
import type { Place, ToPage, TranscriptRow } from "./messages.ts";

const runningPollMs = 200;
/** This is longer than an idle host waits for another call, so an open board does not keep that host alive. */
const endedPollMs = 5000;

interface ReaderParts {
  client: Client;
  post: (message: ToPage) => void;
  logError: (message: string) => void;
}

/** Sends one child's transcript to the page as it grows, and sends earlier parts when the page asks for them. */
export class TranscriptReader {
  readonly place: Place;
  private readonly parts: ReaderParts;
  private end: number | undefined;
  private pollMs: number | undefined;
  private timer: NodeJS.Timeout | undefined;
  private reading = Promise.resolve();
  private lastError: string | undefined;
  private isClosed = false;

  constructor(place: Place, parts: ReaderParts) {
    this.place = place;
    this.parts = parts;
  }

  /** Starts to poll, or changes the rate. It reads at once, so the last words of a child that has ended are not late. */
  follow(isRunning: boolean): void {
    const pollMs = isRunning ? runningPollMs : endedPollMs;
    if (pollMs === this.pollMs) return;
    this.pollMs = pollMs;
    this.poll();
  }

  readBefore(before: number): void {
    void this.enqueue(async () => this.post("before", await this.read(0, before)));
  }

  close(): void {
    this.isClosed = true;
    clearTimeout(this.timer);
  }

  private poll(): void {
    void this.enqueue(() => this.readNewItems()).then(() => {
      clearTimeout(this.timer);
      if (!this.isClosed) this.timer = setTimeout(() => this.poll(), this.pollMs);
    });
  }

  private async readNewItems(): Promise<void> {
    // The window reconnects by itself. A poll must not try to start a host again and again.
    if (!this.parts.client.connected) return;

    const page = await this.read(this.end ?? 0);
    if (page.end !== this.end) this.post(page.start === this.end ? "after" : "latest", page);
    this.end = page.end;
  }

  private read(after: number, before?: number): Promise<TranscriptPage> {
    return this.parts.client.call("child.transcript", { ...this.place, take: "last", after, before });
  }

  private post(where: "latest" | "after" | "before", { items, start }: TranscriptPage): void {
    if (this.isClosed) return;
    this.parts.post({
      type: "transcript",
      ...this.place,
      where,
      items: items.map(rowOf),
      hasEarlier: start > 0,
    });
  }

  private enqueue(read: () => Promise<void>): Promise<void> {
    this.reading = this.reading
      .then(() => (this.isClosed ? undefined : read()))
      .catch((error: unknown) => {
        if (messageOf(error) !== this.lastError) this.parts.logError(messageOf(error));
        this.lastError = messageOf(error);
      });
    return this.reading;
  }
}

const maxCharacters = 20_000;

/** Prepares a transcript item for the page, which needs short texts without control characters. */
function rowOf({ cursor, role, text, calls, result, error }: TranscriptItem): TranscriptRow {
  return {
    cursor,
    role,
    text: shortened([text, error].filter(Boolean).join("\n\n")),
    isError: result?.isError || error !== undefined,
    calls: calls.map(({ id, name, args }) => {
      const texts = Object.values(args ?? {}).filter((value) => typeof value === "string");
      const gist = oneLine(texts.map((each) => each.slice(0, 160)).join(" "), 160);
      return { id, name: oneLine(name, 64), gist, args: shortened(JSON.stringify(args ?? {}, null, 2)) };
    }),
    call: result && { id: result.id, name: oneLine(result.name, 64) },
  };
}

export function shortened(text: string): string {
  const rest = text.length - maxCharacters;
  return plainText(text.slice(0, maxCharacters)) + (rest > 0 ? `\n\n… and ${rest} more characters.` : "");
}
