import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { systemClock } from "../../../src/orchestrator/adapters/system-clock.ts";
import { forgetOldRuns } from "../../../src/orchestrator/retention/retention.ts";
import { listMissions } from "../../../src/orchestrator/state/missions.ts";
import { Runs } from "../../../src/orchestrator/state/runs.ts";
import { runDetail } from "../../../src/orchestrator/state/views.ts";
import { Journal } from "../../../src/orchestrator/storage/journal.ts";
import { currentFormat, oldestFormat } from "../../../src/orchestrator/storage/migrations.ts";
import { applyRecord } from "../../../src/orchestrator/storage/schemas/applies.ts";
import { journalEntry } from "../../../src/orchestrator/storage/schemas/entries.ts";
import { leadRecord, scheduleRecord } from "../../../src/orchestrator/storage/schemas/records.ts";
import { userJson } from "../../fixtures/sample-work.js";
import { restoreJournal } from "../../fixtures/saved-store.js";
import { scratchFolder } from "../../support/world.js";

describe("a saved journal", () => {
  let store;
  let journal;
  beforeEach(() => {
    store = scratchFolder();
  });
  afterEach(() => {
    journal?.close();
    rmSync(store, { recursive: true });
  });

  /** Opens the saved journal of a format, after running more SQL on it. */
  function open(format, sql = "") {
    restoreJournal(store, format, (saved) => `${saved} ${sql};`);
    journal = Journal.open(store);
    return new Runs(store, journal, systemClock);
  }

  const column = (sql) => journal.file.query(sql).map((row) => Object.values(row)[0]);
  const values = (sql) => column(sql).map((text) => JSON.parse(text));

  for (let format = oldestFormat; format <= currentFormat; format++) {
    it(`of format ${format} opens whole`, () => {
      const runs = open(format);
      const shipped = listMissions(runs, 10).at(-1);
      const [first, retry] = shipped.runs.map((id) => runDetail(runs.get(id)));
      const childOf = (key) => first.children.find((child) => child.key === key);

      assert.deepEqual([shipped.title, shipped.state], ["Ship it", { round: userJson }]);
      assert.deepEqual(runs.get(first.id).state.spec.args, userJson);
      assert.deepEqual(childOf("api.review").structuredOutput, { ...userJson, verdict: "ok" });
      assert.deepEqual(
        first.result.map(({ state }) => state),
        ["complete", "blocked", "complete"],
      );
      assert.deepEqual(
        ["api.build", "site.build"].map((key) => childOf(key).handoff.state),
        ["applied", "ready"],
      );
      assert.deepEqual(
        retry.children.map(({ reusedFrom }) => reusedFrom),
        Array(7).fill(first.id),
      );
      assert.deepEqual(journal.lastApplied().files, ["api.txt"]);
      assert.equal(runs.active().filter(({ state }) => !state.ended).length, 2);
      assert.match(journal.records("lead", leadRecord.parse)[0].inbox[0].text, /Read this later/);

      for (const { id } of [first, retry]) journal.setRetentionState(id, "closed");
      journal.forgetRuns(Number.MAX_SAFE_INTEGER, [retry.id]);
      assert.ok(runs.has(first.id), "the link from the retry keeps the first run");
    });

    it(`of format ${format} has no field that reading would drop`, () => {
      open(format);
      for (const [schema, sql] of [
        [journalEntry, "SELECT entry FROM entries"],
        [applyRecord, "SELECT record FROM applies"],
        [leadRecord, "SELECT record FROM records WHERE kind = 'lead'"],
        [scheduleRecord, "SELECT record FROM records WHERE kind = 'schedule'"],
      ]) {
        assert.notEqual(values(sql).length, 0);
        for (const value of values(sql)) assert.deepEqual(schema.parse(value), value);
      }
    });

    it(`of format ${format} gets the same tables as a new journal`, () => {
      const sql = "SELECT sql FROM sqlite_schema ORDER BY name";
      open(format);
      const migrated = column(sql);
      journal.close();

      journal = Journal.open(join(store, "new"));
      assert.deepEqual(migrated, column(sql));
    });
  }

  describe("of format 2", () => {
    const addEntry = (text) => `INSERT INTO entries (run, at, entry) VALUES ('added', 1, '${text}')`;
    const addedEntries = "SELECT entry FROM entries WHERE run = 'added' ORDER BY seq";

    it("has its rarer fields renamed too, and the user's JSON left alone", () => {
      const schema = { ceiling: 1, guestOf: 2, loss: 3, cutShortBy: 4, herdr: 5 };
      const entries = [
        [
          { type: "run.started", spec: { herdr: 1, isErrand: true, args: schema } },
          { type: "run.started", spec: { callerPane: 1, isSpawnSub: true, args: schema } },
        ],
        [
          { type: "script.launched", children: [{}, { ceiling: 1, outputSchema: schema }] },
          { type: "script.launched", children: [{}, { modelLimits: 1, outputSchema: schema }] },
        ],
        [
          { type: "child.settled", outcome: { cutShortBy: "timeout", structuredOutput: schema } },
          { type: "child.settled", outcome: { partialReason: "timeout", structuredOutput: schema } },
        ],
        [
          { type: "attempt.ended", loss: 1 },
          { type: "attempt.ended", crash: 1 },
        ],
        [
          { type: "handoff.captured", furnishing: 1 },
          { type: "handoff.captured", setupFiles: 1 },
        ],
      ];
      const records = `INSERT INTO records VALUES ('lead', 'added', '{"herdr":1}'),
        ('schedule', 'added', '{"order":{"delegator":{"heritage":1},"args":{"order":2}}}')`;
      open(2, [...entries.map(([old]) => addEntry(JSON.stringify(old))), records].join(";"));

      assert.deepEqual(
        values(addedEntries),
        entries.map(([, renamed]) => renamed),
      );
      assert.deepEqual(values("SELECT record FROM records WHERE id = 'added' ORDER BY kind"), [
        { callerPane: 1 },
        { request: { delegator: { parentContext: 1 }, args: { order: 2 } } },
      ]);
    });

    it("keeps a row that cannot be read as it is, and puts only its run in quarantine", () => {
      const rows = ['{"type":"child.said",', "null", "[1]"];
      const runs = open(2, rows.map(addEntry).join(";"));

      assert.deepEqual(column(addedEntries), rows);
      assert.throws(() => runs.get("added"), { code: "record_damaged" });
      assert.equal(runs.list(10).runs.length, 5);
    });

    it("finishes a deletion that was interrupted", async () => {
      const runs = open(2, `INSERT INTO records VALUES ('litter', 'old', '{"id":"old"}')`);
      mkdirSync(join(store, "runs", "old"), { recursive: true });

      await forgetOldRuns(runs, 0, []);
      assert.equal(existsSync(join(store, "runs", "old")), false);
    });

    it("stays in format 2 if the last step of its migration fails", () => {
      const fail = "CREATE TRIGGER fail BEFORE UPDATE ON records BEGIN SELECT RAISE(ABORT, 'full'); END";
      assert.throws(() => open(2, fail), { code: "store_unwritable" });

      const database = new DatabaseSync(join(store, "journal.db"));
      const state = database
        .prepare(
          `SELECT user_version, (SELECT count(standing) FROM runs), (SELECT count(*) FROM entries WHERE entry ->> 'type' = 'child.said')
         FROM pragma_user_version`,
        )
        .get();
      database.close();
      assert.deepEqual(Object.values(state), [2, 5, 1]);
    });
  });

  it("of format 1, which was never released, is refused and left as it is", () => {
    restoreJournal(store, 2, (saved) => `${saved} PRAGMA user_version = 1;`);
    const before = readFileSync(join(store, "journal.db"));

    assert.throws(() => Journal.open(store), { code: "store_too_old", message: /format 1/ });
    assert.deepEqual(readFileSync(join(store, "journal.db")), before);
  });
});
