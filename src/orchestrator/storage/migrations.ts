/**
 * One step for each version of the journal's format. Steps are only ever added. `runs`, `mission_state` and
 * `links` are indexes over the entries.
 */
export const migrations = [
  `CREATE TABLE entries (seq INTEGER PRIMARY KEY, run TEXT NOT NULL, at INTEGER NOT NULL, entry TEXT NOT NULL) STRICT;
   CREATE INDEX entries_by_run ON entries (run);
   CREATE TABLE runs (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, standing TEXT NOT NULL, mission TEXT) STRICT;
   CREATE INDEX runs_by_standing ON runs (standing);
   CREATE INDEX runs_by_mission ON runs (mission);
   CREATE TABLE mission_state (mission TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (mission, name)) STRICT;
   CREATE TABLE applies (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, state TEXT NOT NULL, record TEXT NOT NULL) STRICT;`,
  `CREATE TABLE records (kind TEXT NOT NULL, id TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (kind, id)) STRICT;
   CREATE TABLE links (run TEXT NOT NULL, target TEXT NOT NULL, PRIMARY KEY (run, target)) STRICT;
   INSERT OR IGNORE INTO links
     SELECT entries.run, field.atom FROM entries, json_tree(iif(json_valid(entry), entry, '{}')) AS field
     WHERE field.key IN ('run', 'retryOf') AND field.atom IN (SELECT id FROM runs);`,
  // Format 3 also has entry types and fields that format 2 lacks. The older entries are valid as they are.
  `CREATE TABLE quarantine (kind TEXT NOT NULL, id TEXT NOT NULL, is_dismissed INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (kind, id)) STRICT;`,
];
