import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { systemClock } from "../../../src/orchestrator/adapters/system-clock.ts";
import { Runs } from "../../../src/orchestrator/state/runs.ts";
import { runDetail } from "../../../src/orchestrator/state/views.ts";
import { Journal } from "../../../src/orchestrator/storage/journal.ts";
import { RecordStore } from "../../../src/orchestrator/storage/record-store.ts";
import { leadRecord, scheduleRecord } from "../../../src/orchestrator/storage/schemas/records.ts";
import { planOf, Stage, specOf } from "../../support/stage.js";
import { Workshop } from "../../support/workshop.js";

/** Changes rows between one host and the next. */
function alter(place, sql) {
  place.journal.close();
  const database = new DatabaseSync(join(place.store, "journal.db"));
  database.exec(sql);
  database.close();

  if (place.open) return place.open();
  place.journal = Journal.open(place.store);
  place.runs = new Runs(place.store, place.journal, systemClock);
}

const addRow = (run, entry) => `INSERT INTO entries (run, at, entry) VALUES ('${run}', 1, '${entry}')`;

describe("quarantine", () => {
  let stage;
  beforeEach(() => {
    stage = new Stage();
  });
  afterEach(() => stage.close());

  function add(id, spec, plan) {
    const run = stage.runs.create(id, specOf("", spec), []);
    run.record({ type: "script.launched", call: 1, children: [{ ...planOf("a"), ...plan }] });
  }

  const listed = () =>
    stage.runs
      .list(10)
      .runs.map((run) => runDetail(run).id)
      .sort();
  const log = () => readFileSync(join(stage.store, "host.log"), "utf8");

  const badRows = {
    "is not JSON": ["{{", /Row 5 .* not valid/],
    "lacks a field": ['{"type":"run.noted"}', /Row 5 .*notice/],
    "the reducer rejects": ['{"type":"child.cleanedUp","key":"nobody"}', /child.cleanedUp for "nobody"/],
  };

  for (const [fault, [row, cause]] of Object.entries(badRows)) {
    it(`affects only the run with a row that ${fault}, and logs the cause once`, () => {
      add("bad");
      add("good");
      alter(stage, addRow("bad", row));

      assert.deepEqual(listed(), ["good"]);
      assert.throws(() => stage.runs.find("bad"), { code: "record_damaged" });
      assert.throws(() => stage.runs.create("bad", specOf(""), []), { code: "conflict" });
      assert.match(stage.journal.notices().join(), /run bad is in quarantine/);
      assert.match(log(), cause);
      assert.equal(log().match(/quarantine/g).length, 1);
    });
  }

  it("lists a run again once the run can be read", () => {
    add("bad");
    alter(stage, addRow("bad", "{{"));
    assert.deepEqual(listed(), []);

    alter(stage, "DELETE FROM entries WHERE entry = '{{'");
    assert.deepEqual([listed(), stage.journal.notices()], [["bad"], []]);
  });

  it("keeps a run's parent and its nested run", () => {
    add("top");
    add("bad", { parent: { run: "top", key: "a" } });
    add("bottom", { parent: { run: "bad", key: "a" } });
    alter(stage, addRow("bad", "{{"));

    assert.deepEqual(listed(), ["bottom", "top"]);
  });

  it("lets no child work in a worktree of a run in quarantine", () => {
    const sharedWorktree = { run: "bad", key: "a", path: "/worktree" };
    for (const id of ["bad", "running", "finished"]) add(id, {}, id === "bad" ? {} : { sharedWorktree });
    const outcome = { state: "complete", output: "" };
    stage.runs
      .get("finished")
      .record({ type: "child.settled", key: "a", outcome, usage: { tokens: 0, costUsd: 0 } });
    alter(stage, addRow("bad", "{{"));

    assert.deepEqual(listed(), ["finished"]);
    assert.throws(
      () => stage.runs.get("finished").record({ type: "child.prompted", key: "a", text: "", offset: 0 }),
      {
        code: "record_damaged",
      },
    );
  });

  it("affects only the schedule, lead or state value that cannot be read", () => {
    const lead = { id: "good", title: "", role: "main", since: 0, seenAt: 0, inbox: [] };
    stage.journal.saveRecord("lead", "good", lead);
    alter(
      stage,
      `INSERT INTO records VALUES ('lead', 'bad', '{}'), ('schedule', 'bad', '{{');
       INSERT INTO mission_state VALUES ('m', 'bad', '{{'), ('m', 'good', '0')`,
    );

    assert.deepEqual(new RecordStore(stage.journal, "lead", leadRecord).all, [lead]);
    assert.deepEqual(new RecordStore(stage.journal, "schedule", scheduleRecord).all, []);
    assert.deepEqual([...stage.journal.missionState("m")], [["good", 0]]);
    assert.match(stage.journal.notices().join(), /lead bad.*schedule bad.*state value m\/bad/);
  });

  describe("of an apply or its run", () => {
    let shop;
    beforeEach(() => {
      shop = new Workshop();
    });
    afterEach(() => shop.close());

    it("never lets an undo revert an earlier apply instead", async () => {
      await shop.apply(await shop.handoff({ "b.txt": "b" }));
      const { id } = await shop.apply(await shop.handoff({ "c.txt": "c" }, { snapshot: true }));
      alter(shop, `UPDATE applies SET record = '{}' WHERE id = '${id}'`);

      await assert.rejects(shop.undo(), { code: "record_damaged" });
      assert.equal(shop.read("b.txt"), "b");

      await shop.apply(await shop.handoff({ "d.txt": "d" }, { snapshot: true }));
      assert.equal((await shop.undo()).state, "undone");
    });

    it("does not block later applies with a write that was interrupted", async () => {
      const [first, second] = [await shop.handoff({ "b.txt": "b" }), await shop.handoff({ "c.txt": "c" })];
      await shop.apply(first);
      const interrupt =
        "UPDATE applies SET state = 'writing', record = json_set(record, '$.state', 'writing')";
      alter(shop, `${interrupt}; ${addRow(first.address.run, "{{")}`);

      assert.equal((await shop.apply(second)).state, "applied");
    });
  });
});
