import type { DatabaseSync } from "node:sqlite";
import { migrateFormat2 } from "./format-2.ts";

export const currentFormat = 3;

/** The format of version 0.1.0, the first release. */
export const oldestFormat = 2;

/**
 * `runs`, `mission_state` and `links` are indexes over the entries. Applies are not in `records`, because an undo
 * must know an apply's `state` even when its record cannot be read.
 */
const tables = `
  CREATE TABLE entries (seq INTEGER PRIMARY KEY, run TEXT NOT NULL, at INTEGER NOT NULL, entry TEXT NOT NULL) STRICT;
  CREATE INDEX entries_by_run ON entries (run);
  CREATE TABLE runs (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, retention TEXT NOT NULL, mission TEXT) STRICT;
  CREATE INDEX runs_by_retention ON runs (retention);
  CREATE INDEX runs_by_mission ON runs (mission);
  CREATE TABLE mission_state (mission TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (mission, name)) STRICT;
  CREATE TABLE applies (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, state TEXT NOT NULL, record TEXT NOT NULL) STRICT;
  CREATE TABLE records (kind TEXT NOT NULL, id TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (kind, id)) STRICT;
  CREATE TABLE links (run TEXT NOT NULL, target TEXT NOT NULL, PRIMARY KEY (run, target)) STRICT;
  CREATE TABLE quarantine (kind TEXT NOT NULL, id TEXT NOT NULL, is_dismissed INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (kind, id)) STRICT`;

/** Brings a journal to the current format. Format 0 is an empty file. The caller provides the transaction. */
export function migrate(database: DatabaseSync, format: number): void {
  if (format === 0) database.exec(tables);
  else migrateFormat2(database);
  database.exec(`PRAGMA user_version = ${currentFormat}`);
}
