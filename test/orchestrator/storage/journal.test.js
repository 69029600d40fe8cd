import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { mock } from "node:test";
import { systemClock } from "../../../src/orchestrator/adapters/system-clock.ts";
import { Runs } from "../../../src/orchestrator/state/runs.ts";
import { Journal } from "../../../src/orchestrator/storage/journal.ts";
import { planOf, specOf } from "../../support/stage.js";
import { scratchFolder } from "../../support/world.js";

describe("the journal", () => {
  let store;
  let file;

  beforeEach(() => {
    store = scratchFolder();
    file = join(store, "journal.db");

    const journal = Journal.open(store);
    new Runs(store, journal, systemClock).create("abc", specOf("return 1;"), ["first"]);
    journal.close();
    mkdirSync(join(store, "runs"));
  });
  afterEach(() => rmSync(store, { recursive: true }));

  it("accepts no entry that it could not read back", () => {
    const journal = Journal.open(store);
    const run = new Runs(store, journal, systemClock).get("abc");
    assert.throws(() => run.record({ type: "run.recovered", isStale: false, idleMs: Number.NaN }), /idleMs/);

    assert.equal(new Runs(store, journal, systemClock).get("abc").state.length, run.state.length);
    journal.close();
  });

  const rejected = {
    "is about a child that the run lacks": { type: "child.cleanedUp", key: "nobody" },
    "ends an attempt that never started": { type: "attempt.ended", key: "a" },
    "discards the handoff of a child that has no worktree": { type: "handoff.discarded", key: "a" },
    "starts the run again": { type: "run.started", spec: specOf("") },
  };

  for (const [fault, entry] of Object.entries(rejected)) {
    it(`commits nothing of a batch with an entry that ${fault}`, () => {
      const journal = Journal.open(store);
      const run = new Runs(store, journal, systemClock).get("abc");
      run.record({ type: "script.launched", call: 1, children: [planOf("a")] });
      const before = structuredClone(run.state);

      assert.throws(() => run.record({ type: "child.stopping", key: "a", reason: "No." }, entry));
      journal.close();
      assert.deepEqual([run.state, readRun()], [before, before]);
    });
  }

  it("creates no run under an id that is taken", () => {
    const journal = Journal.open(store);
    assert.throws(() => new Runs(store, journal, systemClock).create("abc", specOf("return 2;"), []), {
      code: "conflict",
    });
    journal.close();

    assert.equal(readRun().spec.script, "return 1;");
  });

  it("counts no time in which the machine slept against a run", () => {
    mock.timers.enable({ apis: ["Date"], now: Date.now() });
    const journal = Journal.open(store);
    const run = new Runs(store, journal, systemClock).get("abc");
    run.note("awake");
    const { spentMs } = run.state;

    for (const ms of [9000, 8 * 3_600_000, 1000]) {
      mock.timers.tick(ms);
      run.now();
      run.note(`after ${ms}`);
    }
    mock.timers.reset();
    journal.close();
    assert.equal(run.state.spentMs - spentMs, 10_000);
  });

  function alter(sql) {
    const database = new DatabaseSync(file);
    database.exec(sql);
    database.close();
  }

  function readRun() {
    const journal = Journal.open(store);
    try {
      return new Runs(store, journal, systemClock).find("ab").state;
    } finally {
      journal.close();
    }
  }

  it("has one holder at a time, and keeps what the last one wrote", () => {
    const holder = Journal.open(store);
    assert.equal(Journal.open(store), undefined);
    holder.close();

    assert.deepEqual(readRun().notices, ["first"]);
  });

  it("from a newer version is refused and left as it is", () => {
    alter("PRAGMA user_version = 99");
    const before = readFileSync(file);

    assert.throws(readRun, { code: "store_newer", message: /format 99.*Update/ });
    assert.deepEqual(readFileSync(file), before);
  });

  const damages = {
    "overwritten with text": () => writeFileSync(file, "not a database, at some length ".repeat(200)),
    "cut to nothing": () => writeFileSync(file, ""),
    "with ruined pages": () => writeFileSync(file, readFileSync(file).fill(0xff, 4096)),
  };

  for (const [damage, inflict] of Object.entries(damages)) {
    it(`${damage} is set aside whole, and later hosts say so`, () => {
      inflict();
      const before = readFileSync(file);
      assert.throws(readRun, { code: "store_damaged", message: /set aside/ });

      const setAside = readdirSync(store).find((name) => /^damaged.*db$/.test(name));
      assert.deepEqual(readFileSync(join(store, setAside)), before);

      const next = Journal.open(store);
      assert.match(next.notices().join(), new RegExp(setAside));
      next.close();
    });
  }

  it("that is emptied a second time is reported a second time", () => {
    for (const _time of [1, 2]) {
      writeFileSync(file, "");
      assert.throws(readRun, { code: "store_damaged" });
    }
  });

  it("lives in a folder that only its user can enter", () => {
    Journal.open(join(store, "fresh")).close();
    assert.equal(statSync(join(store, "fresh")).mode & 0o777, 0o700);
  });

  it("counts against a deadline neither a wait for the user nor the gap before a recovery", () => {
    const journal = Journal.open(store);
    const timeline = [
      [0, { type: "run.started", spec: specOf("") }],
      [10, { type: "script.launched", call: 1, children: [planOf("a")] }],
      [30, { type: "child.paused", key: "a", pause: { cause: "escaped", message: "" } }],
      [5000, { type: "child.continued", key: "a" }],
      [9000, { type: "run.recovered", isStale: false, idleMs: 3980 }],
      [9005, { type: "run.noted", notice: "" }],
    ];
    journal.append(timeline.map(([at, entry]) => ({ run: "timed", at, entry })));

    assert.equal(new Runs(store, journal, systemClock).get("timed").state.spentMs, 55);
    journal.close();
  });
});
