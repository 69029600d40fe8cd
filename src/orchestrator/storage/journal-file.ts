import { existsSync, mkdirSync, readdirSync, renameSync, statSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync, type SQLInputValue } from "node:sqlite";
import { LanesError, messageOf } from "../../base/errors.ts";
import { journalFile } from "../../platform/project.ts";
import { unwritableStore } from "../../platform/runtime.ts";
import { currentFormat, migrate, oldestFormat } from "./migrations.ts";

const setAsidePrefix = "damaged-journal-";

/** SQLite's primary result codes. */
const sqlite = { busy: 5, corrupt: 11, notADatabase: 26 };

function resultCode(error: unknown): number | undefined {
  return error instanceof Error && "errcode" in error ? Number(error.errcode) & 0xff : undefined;
}

/**
 * The journal's SQLite file: its lock, its migrations, and what happens when it is damaged.
 *
 * Nothing else in the process may open the file, because closing any descriptor on it releases the lock.
 */
export class JournalFile {
  /** Called when the file has been set aside and closed. */
  onDamage: (error: LanesError) => void = () => {};
  private readonly store: string;
  private readonly database: DatabaseSync;
  private readonly inode: number;

  private constructor(store: string) {
    this.store = store;
    this.database = new DatabaseSync(journalFile(store));
    this.inode = statSync(journalFile(store)).ino;
  }

  /** Takes the lock, or returns `undefined` if another process has it. */
  static open(store: string, { isReplacement = false } = {}): JournalFile | undefined {
    let file: JournalFile;
    try {
      mkdirSync(store, { recursive: true, mode: 0o700 });
      file = new JournalFile(store);
    } catch (error) {
      throw unwritableStore(store, error);
    }

    try {
      file.lockAndMigrate(isReplacement);
      return file;
    } catch (error) {
      const failure = resultCode(error) === sqlite.busy ? undefined : file.explain(error);
      file.close();
      if (failure) throw failure;
      return undefined;
    }
  }

  query(sql: string, ...values: SQLInputValue[]): Record<string, unknown>[] {
    return this.guard(() => this.database.prepare(sql).all(...values));
  }

  transaction(work: (database: DatabaseSync) => void): void {
    this.guard(() => this.commit(() => work(this.database)));
  }

  /** Whether the open file has been deleted or replaced. Its lock then no longer excludes other hosts. */
  get isRemoved(): boolean {
    return (
      this.database.isOpen && statSync(journalFile(this.store), { throwIfNoEntry: false })?.ino !== this.inode
    );
  }

  /** Returns a notice for each damaged journal that was set aside in the store. */
  notices(): string[] {
    return readdirSync(this.store)
      .filter((name) => name.startsWith(setAsidePrefix) && name.endsWith(".db"))
      .map(
        (name) =>
          `Earlier runs are not listed, because their journal was damaged and set aside as ${join(this.store, name)}. Their worktrees, patches and sessions are still in that folder. Move the file away to clear this notice.`,
      );
  }

  close(): void {
    if (this.database.isOpen) this.database.close();
  }

  private lockAndMigrate(isReplacement: boolean): void {
    // The lock stays after the transaction ends. We roll back, because a commit would write a header into an empty file.
    this.database.exec("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK");
    const found = Number(this.database.prepare("PRAGMA user_version").get()?.user_version);

    if (found > currentFormat) {
      throw new LanesError(
        "store_newer",
        `The store in ${this.store} was written by a newer Pi Lanes (format ${found}; this version reads up to format ${currentFormat}). Update Pi Lanes.`,
      );
    }
    if (found !== 0 && found < oldestFormat) {
      throw new LanesError(
        "store_too_old",
        `The store in ${this.store} has format ${found}, which no released version of Pi Lanes reads. Save any work in its worktrees, and then move that folder away to start a new store.`,
      );
    }
    if (found === 0 && existsSync(join(this.store, "runs")) && !isReplacement) {
      throw this.setAside("the file is empty, although the store has runs");
    }

    // On macOS only a full sync reaches the disk.
    this.database.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON");
    if (found < currentFormat) this.commit(() => migrate(this.database, found));
  }

  private commit(work: () => void): void {
    this.database.exec("BEGIN");
    try {
      work();
      this.database.exec("COMMIT");
    } finally {
      if (this.database.isOpen && this.database.isTransaction) this.database.exec("ROLLBACK");
    }
  }

  private guard<Value>(work: () => Value): Value {
    if (!this.database.isOpen) throw new LanesError("host_unreachable", "This host has closed. Try again.");
    try {
      return work();
    } catch (error) {
      throw this.explain(error);
    }
  }

  private explain(error: unknown): unknown {
    const code = resultCode(error);
    if (code === sqlite.corrupt || code === sqlite.notADatabase)
      return this.setAside(messageOf(error), error);
    return code === undefined ? error : unwritableStore(this.store, error);
  }

  /** Renames the file before closing it. Otherwise SQLite would write its log into the damaged database. */
  private setAside(reason: string, cause?: unknown): LanesError {
    const file = journalFile(this.store);
    const target = join(this.store, `${setAsidePrefix}${new Date().toISOString().replaceAll(":", "-")}.db`);

    // A file too damaged to lock may already have been set aside, and replaced, by another process.
    if (statSync(file, { throwIfNoEntry: false })?.ino === this.inode) {
      if (existsSync(`${file}-wal`)) renameSync(`${file}-wal`, `${target}-wal`);
      renameSync(file, target);
    }
    this.close();

    // The replacement is created at once, so that an empty journal is always a sign of damage.
    JournalFile.open(this.store, { isReplacement: true })?.close();

    const error = new LanesError(
      "store_damaged",
      `The journal of this project is damaged: ${reason}. The journal has been set aside in ${this.store}, where all worktrees, patches and sessions stay. Try again to continue with a new journal.`,
      cause,
    );
    this.onDamage(error);
    return error;
  }
}
