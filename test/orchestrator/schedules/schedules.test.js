import assert from "node:assert/strict";
import { LanesError } from "../../../src/base/errors.ts";
import { systemClock } from "../../../src/orchestrator/adapters/system-clock.ts";
import { Schedules } from "../../../src/orchestrator/schedules/schedules.ts";
import { Runs } from "../../../src/orchestrator/state/runs.ts";
import { Journal } from "../../../src/orchestrator/storage/journal.ts";
import { Stage, specOf } from "../../support/stage.js";

const minute = 60_000;
const hour = 60 * minute;
const start = Date.parse("2030-03-30T00:00Z");

/** As on a real machine, its timers count only the time in which it is awake. */
class Clock {
  time = start;
  alarm;
  now = () => this.time;

  after(ms, callback) {
    this.alarm = { ms, callback };
    return () => {
      this.alarm = undefined;
    };
  }

  async pass(ms) {
    let left = ms;
    while (this.alarm && this.alarm.ms <= left) {
      const { ms: due, callback } = this.alarm;
      [this.alarm, this.time, left] = [undefined, this.time + due, left - due];
      await callback();
    }
    if (this.alarm) this.alarm.ms -= left;
    this.time += left;
  }

  sleep(ms) {
    this.time += ms;
  }
}

describe("a schedule", () => {
  let stage;
  let clock;
  let schedules;
  /** Minutes from the start at which a run began. */
  let began;
  let aroundStart;

  const order = { source: { name: "flow", script: "return 1;" }, isPackaged: false, args: {}, options: {} };
  const end = (run) =>
    run.record({ type: "run.ending", ending: { state: "complete", result: 1 } }, { type: "run.ended" });
  const taker = {
    prepareRequest: async () => ({
      ...order,
      cwd: "/",
      trust: "unattended",
      pi: "/pi",
      agentDirectory: "/agent",
    }),
    offerEnvironment: () => {},
    startRun: async (_order, { id, scheduleId }) =>
      aroundStart(() => {
        if (stage.runs.has(id)) return stage.runs.get(id);
        began.push((clock.time - start) / minute);
        return stage.runs.create(id, specOf("", { scheduleId }), []);
      }),
  };

  function becomeHost() {
    stage.journal.close();
    stage.journal = Journal.open(stage.store);
    stage.runs = new Runs(stage.store, stage.journal, systemClock);
    schedules = new Schedules(
      { clock, closing: new AbortController().signal, log: () => {} },
      stage.runs,
      taker,
    );
  }

  const add = (when, more) =>
    schedules.add({ id: "a".repeat(12), when: { zone: "Europe/Berlin", ...when }, env: {}, ...more });
  const last = () => schedules.list()[0].last;

  beforeEach(() => {
    [stage, clock, began] = [new Stage(), new Clock(), []];
    aroundStart = (create) => {
      const run = create();
      if (!run.state.ended) end(run);
      return run;
    };
    becomeHost();
  });
  afterEach(() => stage.close());

  it("fires at each interval, and once if that is all", async () => {
    await add({ every: "10m" });
    await add({ at: "+15m" }, { id: "b".repeat(12) });
    await clock.pass(35 * minute);

    assert.deepEqual(began, [10, 15, 20, 30]);
    assert.deepEqual(
      schedules.list().map(({ state, nextAt, last }) => [state, nextAt, last.state]),
      [
        ["active", start + 40 * minute, "complete"],
        ["done", undefined, "complete"],
      ],
    );
    schedules.remove("aaa");
    assert.deepEqual([schedules.isIdle, clock.alarm], [true, undefined]);
  });

  for (const [change, from, hours] of [
    ["forward", "2030-03-30T00:00Z", [1.5, 25, 48.5]],
    ["back", "2030-10-26T00:00Z", [0.5, 24.5, 49.5]],
  ]) {
    it(`fires once a day at 02:30 as the clocks go ${change}`, async () => {
      clock.time = Date.parse(from);
      const offset = (clock.time - start) / minute;
      await add({ cron: "30 2 * * *" });
      for (let passed = 0; passed < 60 * hour; passed += 30 * minute) {
        clock.sleep(29 * minute + 30_000);
        await clock.pass(30_000);
      }
      assert.deepEqual(
        began.map((at) => (at - offset) / 60),
        hours,
      );
    });
  }

  it("catches up only the latest time within a minute of waking, and keeps its rhythm", async () => {
    await add({ every: "1h" });
    clock.sleep(400 * 24 * hour + 10 * minute);
    await clock.pass(minute);
    assert.deepEqual([began.length, last().at], [1, start + 400 * 24 * hour]);

    await clock.pass(49 * minute);
    assert.equal(began.at(-1), 400 * 24 * 60 + 60);
  });

  it("catches up none if so told, and says that it missed one", async () => {
    await add({ every: "1h" }, { catchUp: "none" });
    clock.sleep(3 * hour + 10 * minute);
    becomeHost();
    await clock.pass(minute);
    assert.deepEqual([began, last().state], [[], "missed"]);

    await clock.pass(hour);
    assert.deepEqual(began, [240]);
  });

  it("does not fire again when the clock is set back", async () => {
    await add({ every: "1h" });
    await clock.pass(61 * minute);
    clock.sleep(-30 * minute);
    await clock.pass(90 * minute);
    assert.deepEqual(began, [60, 120]);
  });

  it("never overlaps itself, under another host or by hand", async () => {
    aroundStart = (create) => create();
    await add({ every: "10m" });
    await clock.pass(15 * minute);
    becomeHost();
    await clock.pass(10 * minute);
    assert.equal(last().state, "skipped");
    await assert.rejects(schedules.runNow("flow", "c".repeat(12), {}), { code: "still_running" });

    end(stage.runs.get(last().run));
    await clock.pass(10 * minute);
    assert.deepEqual(began, [10, 30]);
  });

  it("leaves out the times of a pause", async () => {
    await add({ every: "10m" });
    schedules.pause("flow");
    assert.equal(schedules.isIdle, true);
    await clock.pass(25 * minute);

    schedules.resume("flow", {});
    await clock.pass(10 * minute);
    assert.deepEqual(began, [30]);
  });

  it("says why a run could not start, and tries at its next time", async () => {
    const working = aroundStart;
    aroundStart = () => Promise.reject(new LanesError("no_pi", "Cannot find pi."));
    await add({ every: "10m" });
    await clock.pass(15 * minute);
    assert.deepEqual([last().state, last().error], ["refused", "Cannot find pi."]);

    aroundStart = working;
    await clock.pass(10 * minute);
    assert.deepEqual(began, [20]);
  });

  it("waits between tries while the store cannot be written, whatever other schedules there are", async () => {
    let tries = 0;
    await add({ every: "10m" });
    await add({ every: "1d" }, { id: "b".repeat(12) });
    stage.journal.saveRecord = () => {
      assert.ok(++tries < 100);
      throw new LanesError("store_unwritable", "Full.");
    };
    await clock.pass(10 * minute + 12_000);
    assert.equal(tries, 3);

    delete stage.journal.saveRecord;
    await clock.pass(minute);
    assert.equal(began.length, 1);
  });

  for (const [moment, hasCreated] of [
    ["before", false],
    ["after", true],
  ]) {
    it(`fires exactly once when its host dies just ${moment} the run is recorded`, async () => {
      const working = aroundStart;
      aroundStart = (create) => {
        if (hasCreated) create();
        stage.journal.close();
        throw new LanesError("host_unreachable", "Gone.");
      };
      await add({ at: "+10m" }, { catchUp: "none" });
      await clock.pass(10 * minute);

      aroundStart = working;
      clock.sleep(hour);
      for (const _ of [1, 2]) {
        becomeHost();
        await clock.pass(minute);
      }
      assert.deepEqual([began.length, last().state, schedules.isIdle], [1, "complete", true]);
    });
  }
});
