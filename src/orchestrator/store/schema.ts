/**
 * One step for each version of the journal's format. Steps are only ever added. `runs` and `mission_state` are
 * indexes over the entries.
 */
export const migrations = [
  `CREATE TABLE entries (seq INTEGER PRIMARY KEY, run TEXT NOT NULL, at INTEGER NOT NULL, entry TEXT NOT NULL) STRICT;
   CREATE INDEX entries_by_run ON entries (run);
   CREATE TABLE runs (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, standing TEXT NOT NULL, mission TEXT) STRICT;
   CREATE INDEX runs_by_standing ON runs (standing);
   CREATE INDEX runs_by_mission ON runs (mission);
   CREATE TABLE mission_state (mission TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (mission, name)) STRICT;
   CREATE TABLE applies (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, state TEXT NOT NULL, record TEXT NOT NULL) STRICT;`,
  "CREATE TABLE records (kind TEXT NOT NULL, id TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (kind, id)) STRICT",
];
