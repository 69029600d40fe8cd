import type { SQLInputValue } from "node:sqlite";
import { hasCode, LanesError, messageOf } from "../../base/errors.ts";
import { oneLine } from "../../base/text.ts";
import { hostLogFile } from "../../platform/project.ts";
import { writeHostLog } from "./logs.ts";

type Query = (sql: string, ...values: SQLInputValue[]) => Record<string, unknown>[];

/** Returns `undefined` in place of a record that is in quarantine. Any other failure is thrown. */
export function ifReadable<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch (error) {
    if (hasCode(error, "record_damaged")) return undefined;
    throw error;
  }
}

/**
 * Lists the records that cannot be read although the database is intact. Their rows are never changed, so a record
 * comes back as soon as it can be read, for example after an update that fixes a bug in the reducer.
 */
export class Quarantine {
  private readonly store: string;
  private readonly query: Query;
  private known: Set<string> | undefined;

  constructor(store: string, query: Query) {
    this.store = store;
    this.query = query;
  }

  /** Returns what `interpret` returns. If that throws, the record goes into quarantine and this throws `record_damaged`. */
  read<Value>(kind: string, id: string, interpret: () => Value): Value {
    let value: Value;
    try {
      value = interpret();
    } catch (error) {
      // To interpret one record we may have to read others, and a failure of the store is not this record's fault.
      if (hasCode(error, "store_damaged", "store_unwritable", "host_unreachable")) throw error;
      throw this.add(kind, id, error);
    }
    this.remove(kind, id);
    return value;
  }

  /** Logs the cause, once, and returns the error for the caller that asked for the record. */
  private add(kind: string, id: string, cause: unknown): LanesError {
    if (!this.names.has(`${kind} ${id}`)) {
      this.names.add(`${kind} ${id}`);
      writeHostLog(this.store, `The ${kind} ${id} is in quarantine: ${messageOf(cause)}`);
      this.write("INSERT OR IGNORE INTO quarantine (kind, id) VALUES (?, ?)", kind, id);
    }
    return new LanesError("record_damaged", this.describe(`${kind} ${id}`), cause);
  }

  remove(kind: string, id: string): void {
    if (this.names.delete(`${kind} ${id}`))
      this.write("DELETE FROM quarantine WHERE kind = ? AND id = ?", kind, id);
  }

  notices(): string[] {
    const dismissed = new Set(this.stored("WHERE is_dismissed"));
    return [...this.names]
      .filter((name) => !dismissed.has(name))
      .map((name) => `${this.describe(name)} Run "pi-lanes clean" to hide this notice.`);
  }

  dismissNotices(): void {
    this.query("UPDATE quarantine SET is_dismissed = 1");
  }

  private get names(): Set<string> {
    this.known ??= new Set(this.stored());
    return this.known;
  }

  private stored(clause = ""): string[] {
    return this.query(`SELECT kind, id FROM quarantine ${clause}`).map(({ kind, id }) => `${kind} ${id}`);
  }

  private describe(name: string): string {
    return `The ${oneLine(name, 120)} is in quarantine, because its record cannot be read. Its files are still in the store, and ${hostLogFile(this.store)} has the cause.`;
  }

  private write(sql: string, ...values: SQLInputValue[]): void {
    try {
      this.query(sql, ...values);
    } catch (error) {
      // Reading must work on a full disk. The next host will find the same damage and record it.
      if (!hasCode(error, "store_unwritable")) throw error;
    }
  }
}
