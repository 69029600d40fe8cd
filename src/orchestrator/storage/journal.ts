import type { SQLInputValue } from "node:sqlite";
import { ZodError } from "zod";
import { describeIssues, LanesError, messageOf } from "../../base/errors.ts";
import type { Json } from "../../base/json.ts";
import { JournalFile } from "./journal-file.ts";
import { ifReadable, Quarantine } from "./quarantine.ts";
import { editRows } from "./row-edits.ts";
import { type ApplyRecord, applyRecord } from "./schemas/applies.ts";
import { type Entry, journalEntry, type Recorded } from "./schemas/entries.ts";

/**
 * Any new entry makes its run `active`. An idle run is `undecided` if a handoff or worktree waits for the user,
 * `retained` if it has a handoff that is kept only until it expires, and otherwise `closed`.
 */
export type RetentionState = "active" | "undecided" | "retained" | "closed";

/** The time of a run's last entry. Retention's own entries do not count, or they would restart the retention period. */
const lastEntryAt = `(SELECT at FROM entries WHERE run = runs.id
  AND iif(json_valid(entry), entry ->> 'type', '') NOT IN ('handoff.expired', 'run.recovered') ORDER BY seq DESC LIMIT 1)`;

function parseEntry({ seq, entry }: Record<string, unknown>): Recorded["entry"] {
  try {
    return journalEntry.parse(JSON.parse(`${entry}`));
  } catch (error) {
    const cause = error instanceof ZodError ? describeIssues(error) : messageOf(error);
    throw new Error(`Row ${seq} of the table "entries" is not valid: ${cause}`, { cause: error });
  }
}

/** The durable record of a project's runs. The process that holds it open is the host. */
export class Journal {
  readonly quarantine: Quarantine;
  readonly file: JournalFile;

  private constructor(store: string, file: JournalFile) {
    this.file = file;
    this.quarantine = new Quarantine(store, (sql, ...values) => file.query(sql, ...values));
  }

  /** Takes the lock, or returns `undefined` if another process has it. */
  static open(store: string): Journal | undefined {
    const file = JournalFile.open(store);
    return file && new Journal(store, file);
  }

  /** Commits the entries in one transaction. They are on the disk when this returns. */
  append(records: Recorded[]): void {
    this.file.transaction((database) => {
      const insert = database.prepare("INSERT INTO entries (run, at, entry) VALUES (?, ?, ?)");
      for (const record of records) {
        // An entry that could not be read back would put its run in quarantine.
        const text = JSON.stringify(record.entry);
        journalEntry.parse(JSON.parse(text));
        insert.run(record.run, record.at, text);
        this.index(record);
      }
    });
  }

  setRetentionState(run: string, retention: RetentionState): void {
    this.file.query(
      `INSERT INTO runs (id, retention) VALUES (?, ?)
       ON CONFLICT (id) DO UPDATE SET retention = excluded.retention WHERE retention != excluded.retention`,
      run,
      retention,
    );
  }

  /** Passes a run's entries to `interpret`. Throws `record_damaged` if they cannot be parsed or interpreted. */
  read<Value>(run: string, interpret: (records: Recorded[]) => Value): Value {
    const rows = this.file.query("SELECT seq, at, entry FROM entries WHERE run = ? ORDER BY seq", run);
    if (rows.length === 0 && this.ids("WHERE id = ?", run).length === 0)
      throw new LanesError(
        "not_found",
        `This project has no run ${run}. It may have been removed after its retention period.`,
      );

    return this.quarantine.read("run", run, () =>
      interpret(rows.map((row) => ({ run, at: Number(row.at), entry: parseEntry(row) }))),
    );
  }

  /** Returns the runs in a retention state, oldest first. */
  idsWith(retention: RetentionState): string[] {
    return this.ids("WHERE retention = ? ORDER BY seq", retention);
  }

  /** Returns the latest runs, newest first. A limit of -1 returns all. */
  recentIds(limit: number): string[] {
    return this.ids("ORDER BY seq DESC LIMIT ?", limit);
  }

  /** Returns at most two ids, which is enough to tell whether the prefix is ambiguous. */
  idsStartingWith(prefix: string): string[] {
    return this.ids("WHERE id >= ? AND id < ? LIMIT 2", prefix, `${prefix}~`);
  }

  /** Returns the runs whose entries name this run, newest first. */
  idsLinkedTo(run: string): string[] {
    return this.ids("WHERE id IN (SELECT run FROM links WHERE target = ?) ORDER BY seq DESC", run);
  }

  /** Returns the runs in which nothing waits for the user, and to which nothing has happened since the cutoff. */
  idsUntouchedSince(cutoff: number): string[] {
    return this.ids(`WHERE retention IN ('retained', 'closed') AND ${lastEntryAt} <= ?`, cutoff);
  }

  isActive(run: string): boolean {
    return this.ids("WHERE id = ? AND retention = 'active'", run).length > 0;
  }

  /** Returns whether any run was started with the project trusted. */
  hasTrustedRun(): boolean {
    const start = "SELECT entry FROM entries WHERE run = runs.id ORDER BY seq LIMIT 1";
    const isTrusted = `(SELECT iif(json_valid(entry), entry ->> '$.spec.trusted', 0) FROM (${start}))`;
    return this.ids(`WHERE ${isTrusted} LIMIT 1`).length > 0;
  }

  /** Replaces each closed run from before the cutoff with a pending deletion, unless a remaining run links to it. */
  forgetRuns(cutoff: number, spared: string[]): void {
    const due = `WITH RECURSIVE
      old AS (SELECT id FROM runs WHERE retention = 'closed' AND ${lastEntryAt} <= ? AND id NOT IN (SELECT value FROM json_each(?))),
      needed (id) AS (SELECT target FROM links WHERE run NOT IN old UNION SELECT target FROM links JOIN needed ON run = needed.id)
      SELECT id FROM old WHERE id NOT IN needed`;
    const ids = JSON.stringify(this.file.query(due, cutoff, JSON.stringify(spared)).map(({ id }) => id));
    if (ids === "[]") return;

    this.file.transaction(() => {
      for (const place of ["entries WHERE run", "links WHERE run", "runs WHERE id"])
        this.file.query(`DELETE FROM ${place} IN (SELECT value FROM json_each(?))`, ids);
      this.file.query(
        "DELETE FROM mission_state WHERE NOT EXISTS (SELECT 1 FROM runs WHERE mission = mission_state.mission)",
      );
      this.file.query(
        "INSERT INTO records SELECT 'pending deletion', value, json_object('id', value) FROM json_each(?)",
        ids,
      );
    });
    for (const id of JSON.parse(ids) as string[]) this.quarantine.remove("run", id);
  }

  /** Returns the missions whose ids have the prefix, each with its runs in order. The mission with the newest run is first. */
  missions(prefix: string, limit: number): { id: string; runs: string[] }[] {
    const sql =
      "SELECT mission FROM runs WHERE mission >= ? AND mission < ? GROUP BY mission ORDER BY max(seq) DESC LIMIT ?";
    return this.file
      .query(sql, prefix, `${prefix}~`, limit)
      .map(({ mission }) => String(mission))
      .map((id) => ({ id, runs: this.ids("WHERE mission = ? ORDER BY seq", id) }));
  }

  missionState(mission: string): Map<string, Json> {
    const rows = this.file.query("SELECT name, value FROM mission_state WHERE mission = ?", mission);
    const named = rows.map(({ name, value }) => ({ id: `${mission}/${name}`, name, record: value }));
    return new Map(this.parsed("state value", named, (value, { name }) => [String(name), value as Json]));
  }

  saveApply(record: ApplyRecord): void {
    const sql = "INSERT OR REPLACE INTO applies (id, state, record) VALUES (?, ?, ?)";
    this.file.query(sql, record.id, record.state, JSON.stringify(record));
  }

  forgetApply(id: string): void {
    this.file.query("DELETE FROM applies WHERE id = ?", id);
    this.quarantine.remove("apply", id);
  }

  /** Throws `record_damaged` if the apply cannot be read. */
  apply(id: string): ApplyRecord | undefined {
    const [row] = this.file.query("SELECT record FROM applies WHERE id = ?", id);
    return row && this.quarantine.read("apply", id, () => applyRecord.parse(JSON.parse(`${row.record}`)));
  }

  /** Returns the apply that an undo would revert. If it cannot be read, this throws and never returns an earlier apply. */
  lastApplied(): ApplyRecord | undefined {
    const hasChangedFiles = "iif(json_valid(record), record ->> '$.names', '') IS NOT '[]'";
    const [row] = this.file.query(
      `SELECT id FROM applies WHERE state = 'applied' AND ${hasChangedFiles} ORDER BY seq DESC LIMIT 1`,
    );
    return row && this.apply(String(row.id));
  }

  /** Returns the applies in these states. The apply that changed last is first. */
  appliesIn(states: ApplyRecord["state"][], limit = -1): ApplyRecord[] {
    const clause = "WHERE state IN (SELECT value FROM json_each(?)) ORDER BY seq DESC LIMIT ?";
    const rows = this.file.query(`SELECT id, record FROM applies ${clause}`, JSON.stringify(states), limit);
    return this.parsed("apply", rows, (record) => applyRecord.parse(record));
  }

  /** Returns the records of one kind, oldest first. */
  records<Value>(kind: string, parse: (record: unknown) => Value): Value[] {
    const rows = this.file.query("SELECT id, record FROM records WHERE kind = ? ORDER BY rowid", kind);
    return this.parsed(kind, rows, (record) => parse(record));
  }

  saveRecord(kind: string, id: string, record: object): void {
    const sql = "INSERT INTO records VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET record = excluded.record";
    this.file.query(sql, kind, id, JSON.stringify(record));
    this.quarantine.remove(kind, id);
  }

  forgetRecord(kind: string, id: string): void {
    this.file.query("DELETE FROM records WHERE kind = ? AND id = ?", kind, id);
  }

  /**
   * Lets `change` edit every entry and record in place, and commits that together with whatever `alongside` writes.
   * Anything that was read before this call is out of date afterwards.
   */
  rewrite(change: (record: unknown) => void, alongside: () => void): void {
    this.file.transaction((database) => {
      for (const table of ["entries", "applies", "records"] as const) editRows(database, table, change);
      alongside();
    });
  }

  /** Returns notices about what listings leave out: each damaged journal in the store, and each record in quarantine. */
  notices(): string[] {
    return [...this.file.notices(), ...this.quarantine.notices()];
  }

  close(): void {
    this.file.close();
  }

  private index({ run, entry }: Recorded): void {
    this.setRetentionState(run, "active");
    for (const target of new Set(linksOf(entry)))
      if (target !== undefined) this.file.query("INSERT OR IGNORE INTO links VALUES (?, ?)", run, target);
    if (entry.type === "run.started")
      this.file.query("UPDATE runs SET mission = ? WHERE id = ?", entry.spec.mission?.id ?? null, run);
    for (const { mission, name, value } of missionChangesIn(entry)) {
      this.file.query("DELETE FROM mission_state WHERE mission = ? AND name = ?", mission, name);
      if (value !== undefined)
        this.file.query("INSERT INTO mission_state VALUES (?, ?, ?)", mission, name, JSON.stringify(value));
    }
  }

  private ids(clause: string, ...values: SQLInputValue[]): string[] {
    return this.file.query(`SELECT id FROM runs ${clause}`, ...values).map((row) => String(row.id));
  }

  /** Parses the `record` of each row, and leaves out the rows that go into quarantine. */
  private parsed<Value>(
    kind: string,
    rows: Record<string, unknown>[],
    parse: (record: unknown, row: Record<string, unknown>) => Value,
  ): Value[] {
    const read = (row: Record<string, unknown>): Value[] =>
      this.quarantine.read(kind, String(row.id), () => [parse(JSON.parse(`${row.record}`), row)]);
    return rows.flatMap((row) => ifReadable(() => read(row)) ?? []);
  }
}

/** Returns the other runs that are needed to read an entry. Retention keeps them for as long as it keeps the entry. */
function linksOf(entry: Entry): (string | undefined)[] {
  switch (entry.type) {
    case "run.started":
      return [entry.spec.retryOf, entry.spec.parent?.run];
    case "script.launched":
      return entry.children.flatMap(({ continues, sharedWorktree, reused }) => [
        continues?.run,
        sharedWorktree?.run,
        reused?.run,
      ]);
    case "child.delegated":
      return [entry.run];
    case "worktree.leased":
      return [entry.holder.run];
    case "handoff.captured":
      return [entry.by?.run];
    default:
      return [];
  }
}

/** Returns the changes that an entry makes to a mission's state. A change with no value removes the name. */
function missionChangesIn(entry: Entry): { mission: string; name: string; value?: Json }[] {
  if (entry.type === "script.rewound") return entry.restores;
  return entry.type === "script.answered" && entry.sets ? [entry.sets] : [];
}
