import { unwatchFile, watchFile } from "node:fs";
import type { Place, ToPage } from "./messages.ts";
import { readPage } from "./transcript.ts";

const lookEveryMs = 200;

/** Sends the page one child's transcript as it grows, and its earlier parts on request. */
export class TranscriptReader {
  private readonly place: Place;
  private readonly file: string;
  private readonly post: (message: ToPage) => void;
  private readonly onError: (error: unknown) => void;
  private readonly onGrown = (): void => this.enqueue(() => this.readOn());
  private end: number | undefined;
  private reading = Promise.resolve();
  private isClosed = false;

  constructor(
    place: Place,
    file: string,
    post: TranscriptReader["post"],
    onError: TranscriptReader["onError"],
  ) {
    this.place = place;
    this.file = file;
    this.post = (message) => this.isClosed || post(message);
    this.onError = onError;

    // The file is not there until the child has its task, and `fs.watch` needs it to be.
    watchFile(file, { interval: lookEveryMs, persistent: false }, this.onGrown);
    this.onGrown();
  }

  readBefore(offset: number): void {
    this.enqueue(async () => {
      const { items, start } = await readPage(this.file, 0, offset);
      this.post({ type: "transcript", ...this.place, where: "before", items, hasEarlier: start > 0 });
    });
  }

  close(): void {
    this.isClosed = true;
    unwatchFile(this.file, this.onGrown);
  }

  private enqueue(read: () => Promise<void>): void {
    this.reading = this.reading.then(() => (this.isClosed ? undefined : read())).catch(this.onError);
  }

  private async readOn(): Promise<void> {
    const { items, start, end } = await readPage(this.file, this.end ?? 0);
    const where = start === this.end ? "after" : "latest";
    this.end = end;
    this.post({ type: "transcript", ...this.place, where, items, hasEarlier: start > 0 });
  }
}
