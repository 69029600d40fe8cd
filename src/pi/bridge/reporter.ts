import writeFileAtomic from "write-file-atomic";
import type { Report } from "../../api/bridge.ts";
import { messageOf } from "../../base/errors.ts";

const retryMs = 1000;

/** Keeps an attempt's report file up to date, through a full disk if need be. */
export class Reporter {
  private readonly file: string;
  private readonly onWritten: () => void;
  /** Why the last report is not on disk. */
  error: string | undefined;
  private retry: NodeJS.Timeout | undefined;

  constructor(file: string, onWritten: () => void) {
    this.file = file;
    this.onWritten = onWritten;
  }

  write(report: Report): void {
    clearTimeout(this.retry);

    try {
      writeFileAtomic.sync(this.file, JSON.stringify(report), { mode: 0o600 });
      this.error = undefined;
    } catch (error) {
      this.error = messageOf(error);
      this.retry = setTimeout(() => this.write(report), retryMs);
    }
    this.onWritten();
  }
}
