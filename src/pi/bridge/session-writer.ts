import { existsSync, rmSync, statSync, truncateSync } from "node:fs";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { messageOf } from "../../base/errors.ts";

const retryMs = 1000;

/** The undocumented part of pi's session manager that writes the file. */
interface Persisting {
  _persist?: (entry: unknown) => void;
  /** Whether the file exists. If it does not, the next write creates it from all entries so far. */
  flushed?: boolean;
}

/** Keeps session entries until they can be written. pi would drop them, for example when the disk is full. */
export class SessionWriter {
  /** Why the entries cannot be written. */
  error: string | undefined;
  private readonly onChange: () => void;
  private readonly backlog: unknown[] = [];
  private guarded: Persisting | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(onChange: () => void) {
    this.onChange = onChange;
  }

  guard({ sessionManager }: ExtensionContext): void {
    const manager = sessionManager as Persisting;
    const persist = manager._persist?.bind(manager);
    const file = sessionManager.getSessionFile();
    if (!persist || !file || manager === this.guarded) return;

    this.guarded = manager;
    manager._persist = (entry) => {
      this.backlog.push(entry);
      this.flush(manager, persist, file);
    };
  }

  /** Stops retrying, because the file may belong to the next attempt from now on. */
  close(): void {
    clearTimeout(this.timer);
  }

  private flush(manager: Persisting, persist: (entry: unknown) => void, file: string): void {
    const before = this.error;
    clearTimeout(this.timer);

    try {
      while (this.backlog.length > 0) {
        const writesAll = !manager.flushed;
        writeOrRollBack(file, () => persist(this.backlog[0]));
        this.backlog.splice(0, writesAll ? Infinity : 1);
      }
      this.error = undefined;
    } catch (error) {
      this.error = messageOf(error);
      this.timer = setTimeout(() => this.flush(manager, persist, file), retryMs);
    }
    if (this.error !== before) this.onChange();
  }
}

/** Undoes a failed write, because a partial line would corrupt the line after it. */
function writeOrRollBack(file: string, write: () => void): void {
  const size = statSync(file, { throwIfNoEntry: false })?.size;

  try {
    write();
  } catch (error) {
    if (size === undefined) rmSync(file, { force: true });
    else if (existsSync(file) && statSync(file).size > size) truncateSync(file, size);
    throw error;
  }
}
