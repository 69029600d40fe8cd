import assert from "node:assert/strict";
import { waitLimitFor } from "../../../src/orchestrator/children/provider-access.ts";
import { Throttle } from "../../../src/orchestrator/domain/throttle.ts";

describe("a provider's throttle", () => {
  const requester = (run) => ({
    notBefore: () => run.retryAt ?? 0,
    group: run.name,
    hasOutage: () => run.retryAt !== undefined,
    waitEndsAt: () => Infinity,
    wake() {},
  });

  it("lets one child probe, and then twice as many follow each time", () => {
    const [throttle, run] = [new Throttle(), { name: "run" }];
    let waiting = Array.from({ length: 15 }, () => requester(run));
    for (const each of waiting) run.retryAt = throttle.noteRefusal(each, 0);
    assert.deepEqual([run.retryAt, waiting.some((each) => throttle.takeTurn(each, 999))], [1000, false]);

    const waves = [];
    while (waiting.length > 0) {
      const wave = waiting.filter((each) => throttle.takeTurn(each, 1000));
      assert.equal(throttle.mayStart(requester(run), 1000), false);
      for (const each of wave) throttle.noteAcceptance(each, run.retryAt !== undefined);
      run.retryAt = undefined;
      waiting = waiting.filter((each) => !wave.includes(each));
      waves.push(wave.length);
    }
    assert.deepEqual([waves, throttle.isActive(1000)], [[1, 2, 4, 8], false]);
  });

  it("doubles its delay with each failed probe, up to 30 seconds", () => {
    const [throttle, run] = [new Throttle(), { name: "run" }];
    const child = requester(run);
    const delays = Array.from({ length: 7 }, () => {
      const now = run.retryAt ?? 0;
      throttle.takeTurn(child, now);
      run.retryAt = throttle.noteRefusal(child, now);
      return (run.retryAt - now) / 1000;
    });
    assert.deepEqual(delays, [1, 2, 4, 8, 16, 30, 30]);
  });

  it("holds another run or model for at most two minutes of a long reset time", () => {
    const [throttle, run] = [new Throttle(), { name: "run" }];
    const [refused, other] = [requester(run), requester({ name: "other" })];
    run.retryAt = throttle.noteRefusal(refused, 0, 3_600_000);

    assert.deepEqual(
      [0, 119_000, 120_000].map((now) => throttle.mayStart(other, now)),
      [false, false, true],
    );
    assert.deepEqual(
      [refused, other].map((each) => throttle.takeTurn(each, 120_000)),
      [false, true],
    );
  });

  it("lets another run or model continue after two minutes, however often the probes fail", () => {
    const [throttle, run] = [new Throttle(), { name: "run" }];
    const [refused, other] = [requester(run), requester({ name: "other" })];
    const allowed = [];
    run.retryAt = throttle.noteRefusal(refused, 0);

    for (let now = 0; now <= 150_000; now += 1000) {
      if (throttle.takeTurn(refused, now)) run.retryAt = throttle.noteRefusal(refused, now);
      if (throttle.mayStart(other, now) && throttle.takeTurn(other, now)) allowed.push(now);
    }
    assert.deepEqual([allowed[0], allowed.length], [120_000, 31]);
  });

  it("gives the turn of a probe that has gone to the next child", () => {
    const [throttle, run] = [new Throttle(), { name: "run" }];
    const [first, next] = [requester(run), requester(run)];
    for (const each of [first, next]) run.retryAt = throttle.noteRefusal(each, 0);

    assert.equal(throttle.takeTurn(next, 1000), false);
    throttle.leave(first);
    assert.equal(throttle.takeTurn(next, 1000), true);
  });

  it("makes a run wait for six hours, or two minutes if the address has never answered", () => {
    assert.deepEqual(waitLimitFor({ since: 0, hasAnswered: true }, {}), {
      endsAt: 21_600_000,
      outcome: "pause",
    });
    assert.deepEqual(waitLimitFor({ since: 0, hasAnswered: false }, {}), {
      endsAt: 120_000,
      outcome: "fail",
    });
  });
});
