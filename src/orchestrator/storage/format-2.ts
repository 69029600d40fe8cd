import type { DatabaseSync } from "node:sqlite";
import { editRows, visitField } from "./row-edits.ts";
import type { RunEnding } from "./schemas/entries.ts";

// The migration from format 2, which version 0.1.0 wrote, to format 3. Fields are renamed only at their exact paths,
// because args, results, structured output and schemas are the user's JSON and may use the same names.

/** Maps the path of a field to its new name. The renames apply in order. */
type Renames = Record<string, string>;

const entryTypes = new Map<unknown, string>([
  ["script.heard", "script.received"],
  ["child.briefed", "child.prompted"],
  ["child.said", "child.messaged"],
  ["child.tidied", "child.cleanedUp"],
  ["worktree.visited", "worktree.leased"],
]);

/** By the entry's type in format 2. */
const entryFields = new Map<unknown, Renames>([
  [
    "run.started",
    { "spec.herdr": "callerPane", "spec.heritage": "parentContext", "spec.isErrand": "isSpawnSub" },
  ],
  [
    "script.launched",
    {
      "children.ceiling": "modelLimits",
      "children.guestOf": "sharedWorktree",
      "children.reused.brief": "prompt",
    },
  ],
  ["script.heard", { "outcome.brief": "prompt" }],
  ["child.settled", { "outcome.cutShortBy": "partialReason" }],
  ["attempt.ended", { loss: "crash" }],
  ["worktree.changed", { furnishing: "setupFiles" }],
  ["worktree.visited", { guest: "holder", visit: "state" }],
  ["handoff.captured", { furnishing: "setupFiles" }],
]);

/** By the record's kind. */
const recordFields = new Map<unknown, Renames>([
  ["schedule", { "order.delegator.heritage": "parentContext", order: "request" }],
  ["lead", { herdr: "callerPane", "mail.isPersons": "isFromUser", mail: "inbox" }],
]);

export function migrateFormat2(database: DatabaseSync): void {
  database.exec(`
    DROP INDEX runs_by_standing;
    ALTER TABLE runs RENAME COLUMN standing TO retention;
    CREATE INDEX runs_by_retention ON runs (retention);
    CREATE TABLE quarantine (kind TEXT NOT NULL, id TEXT NOT NULL, is_dismissed INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (kind, id)) STRICT;
    UPDATE records SET kind = 'pending deletion' WHERE kind = 'litter'`);

  editRows(database, "entries", (entry) =>
    visitField(entry, "type", (holder) => {
      renameFields(holder, entryFields.get(holder.type));
      if (holder.type === "run.ending")
        markThrownTimeout(holder.ending as Partial<RunEnding & { state: "failed" }>);
      holder.type = entryTypes.get(holder.type) ?? holder.type;
    }),
  );
  editRows(database, "records", (record, { kind }) => renameFields(record, recordFields.get(kind)));
}

function renameFields(value: unknown, renames: Renames = {}): void {
  for (const [path, newName] of Object.entries(renames)) {
    visitField(value, path, (holder, name) => {
      holder[newName] = holder[name];
      delete holder[name];
    });
  }
}

/** In format 2, only the message tells the run's own timeout from the timeout of a child that the script threw. */
function markThrownTimeout(ending: Partial<RunEnding & { state: "failed" }> | undefined): void {
  if (ending?.problem?.code === "timeout" && !`${ending.problem.message}`.startsWith("The run used up"))
    ending.isThrown = true;
}
