import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { forgetOldRuns } from "../../../src/orchestrator/retention/retention.ts";
import { rotateStderrLogs } from "../../../src/orchestrator/storage/logs.ts";
import { planOf, Stage, specOf } from "../../support/stage.js";
import { writeFiles } from "../../support/world.js";

describe("retention", () => {
  let stage;
  beforeEach(() => {
    stage = new Stage();
  });
  afterEach(() => stage.close());

  function add(id, retention, more, plan) {
    const run = stage.runs.create(id, specOf("", { mission: { id: `of-${id}`, title: id }, ...more }), []);
    run.record(
      { type: "script.launched", call: 1, children: [{ ...planOf("a"), ...plan }] },
      { type: "script.answered", call: 2, reply: {}, sets: { mission: `of-${id}`, name: "n", value: 1 } },
    );
    mkdirSync(run.layout.folder, { recursive: true });
    stage.journal.setRetentionState(id, retention);
    return run;
  }

  const left = () => stage.journal.recentIds(100).sort();

  it("forgets a closed run with its files and state, and none that is young, undecided or spared", async () => {
    const closed = add("closed", "closed");
    for (const retention of ["active", "undecided", "retained"]) add(retention, retention);
    add("spared", "closed");

    await forgetOldRuns(stage.runs, closed.state.startedAt - 1, []);
    assert.equal(left().length, 5);

    await forgetOldRuns(stage.runs, Date.now(), ["spared"]);
    assert.deepEqual(left(), ["active", "retained", "spared", "undecided"]);
    assert.deepEqual(
      [
        existsSync(closed.layout.folder),
        ...["of-closed", "of-spared"].map((id) => stage.journal.missionState(id).size),
      ],
      [false, 0, 1],
    );
    assert.throws(() => stage.journal.read("closed", () => {}), { code: "not_found" });
  });

  it("keeps every run that a remaining run links to, and removes a family together", async () => {
    add("first", "closed");
    add("retry", "closed", { retryOf: "first" });
    add("sequel", "closed", {}, { continues: { run: "retry", key: "a" } });
    add("nested", "undecided", { parent: { run: "sequel", key: "a" } });
    stage.journal.setRetentionState("sequel", "closed");

    await forgetOldRuns(stage.runs, Date.now(), []);
    assert.equal(left().length, 4);

    stage.journal.setRetentionState("nested", "closed");
    await forgetOldRuns(stage.runs, Date.now(), []);
    assert.deepEqual(left(), []);
  });

  it("keeps one full log of each kind", () => {
    const full = "x".repeat(2 ** 20 + 1);
    writeFiles(stage.store, { "mains.log": full, "mains.log.old": "older", "standby.log": "short" });
    rotateStderrLogs(stage.store);

    const read = (name) => readFileSync(join(stage.store, name), "utf8");
    assert.equal(existsSync(join(stage.store, "mains.log")), false);
    assert.deepEqual([read("mains.log.old") === full, read("standby.log")], [true, "short"]);
  });

  it("removes after a crash the files of a run that it had forgotten, and no others", async () => {
    const { layout } = add("closed", "closed");
    mkdirSync(`${layout.folder}-of-a-damaged-journal`);
    stage.journal.forgetRuns(Date.now(), []);

    await forgetOldRuns(stage.runs, 0, []);
    assert.deepEqual([layout.folder, `${layout.folder}-of-a-damaged-journal`].map(existsSync), [false, true]);
  });
});
