import writeFileAtomic from "write-file-atomic";
import type { Report } from "../../protocol/bridge.ts";

const retryMs = 1000;

/** Keeps an attempt's report file up to date, through a full disk if need be. */
export class Reporter {
  private readonly file: string;
  private readonly onWritten: () => void;
  private retry: NodeJS.Timeout | undefined;

  constructor(file: string, onWritten: () => void) {
    this.file = file;
    this.onWritten = onWritten;
  }

  /** Whether the last report is on disk. Until it is, pi holds the only copy and must not exit. */
  get isSaved(): boolean {
    return this.retry === undefined;
  }

  write(report: Report): void {
    clearTimeout(this.retry);
    this.retry = undefined;

    try {
      writeFileAtomic.sync(this.file, JSON.stringify(report), { mode: 0o600 });
    } catch {
      // The host shares this disk, and is the one that tells the person.
      this.retry = setTimeout(() => this.write(report), retryMs);
      return;
    }
    this.onWritten();
  }
}
