import assert from "node:assert/strict";
import * as fc from "fast-check";
import { latestDue, nextDue, parseTiming } from "../../src/config/timing.ts";

const now = Date.parse("2030-03-01T12:00Z");
const parse = (request, at = now) => parseTiming({ zone: "Europe/Berlin", ...request }, at);
const iso = (time) => new Date(time).toISOString().replace(":00.000", "");

function timesOf(request, from, count) {
  const timing = parse(request, Date.parse(from));
  const times = [Date.parse(from)];
  while (times.length <= count) times.push(nextDue(timing, times.at(-1)));
  return times.slice(1).map(iso);
}

describe("the timing of a schedule", () => {
  for (const [request, first] of [
    [{ at: "+30m" }, "2030-03-01T12:30Z"],
    [{ at: " +1H 30m " }, "2030-03-01T13:30Z"],
    [{ at: "14:00" }, "2030-03-01T13:00Z"],
    [{ at: "9:00" }, "2030-03-02T08:00Z"],
    [{ at: "2030-07-01 09:00" }, "2030-07-01T07:00Z"],
    [{ at: "2030-07-01T09:00:00.000Z" }, "2030-07-01T09:00Z"],
    [{ at: "2030-07-01T09:00-04:00" }, "2030-07-01T13:00Z"],
    [{ every: "1.5d" }, "2030-03-03T00:00Z"],
    [{ cron: " 0  9 * * MON ", zone: "america/new_york" }, "2030-03-04T14:00Z"],
    [{ cron: "@daily", zone: "UTC" }, "2030-03-02T00:00Z"],
  ])
    it(`${JSON.stringify(request)} is first due at ${first}`, () =>
      assert.equal(iso(nextDue(parse(request), now)), first));

  for (const [request, message] of [
    [{}, /exactly one of/],
    [{ at: "+1h", every: "1h" }, /exactly one of/],
    [{ at: "tomorrow" }, /is not a time\. Write it like/],
    [{ at: "25:00" }, /is not a time/],
    [{ at: "2031-02-30 09:00" }, /not in the calendar/],
    [{ at: "2031-13-01 09:00" }, /not in the calendar/],
    [{ at: "2030-03-01 12:59" }, /has passed/],
    ...["6", "0s", "-1h", "1w", "500ms", "99999d"].map((every) => [{ every }, /is not a duration/]),
    [{ every: "1h", zone: "Mars/Olympus" }, /is not a time zone/],
    ...["61 * * * *", "* * *", "2031-01-01T00:00:00"].map((cron) => [{ cron }, /is not a cron expression/]),
    [{ cron: "0 0 30 2 *" }, /is never due/],
  ])
    it(`${JSON.stringify(request)} is refused`, () => assert.throws(() => parse(request), message));

  it("keeps to the wall clock, and fires at the change on the day that skips its time", () => {
    assert.deepEqual(timesOf({ cron: "30 2 * * *" }, "2030-03-30T00:00Z", 3), [
      "2030-03-30T01:30Z",
      "2030-03-31T01:00Z",
      "2030-04-01T00:30Z",
    ]);
  });

  it("fires once on the day that has its time twice, from wherever it is asked", () => {
    const days = ["2030-10-26T00:30Z", "2030-10-27T00:30Z", "2030-10-28T01:30Z"];
    assert.deepEqual(timesOf({ cron: "30 2 * * *" }, "2030-10-26T00:00Z", 3), days);
    assert.deepEqual(timesOf({ cron: "30 2 * * *" }, "2030-10-27T01:10Z", 1), days.slice(2));
  });

  it("keeps an interval through a change of the clocks", () => {
    assert.deepEqual(timesOf({ every: "1d" }, "2030-03-30T08:00Z", 2), [
      "2030-03-31T08:00Z",
      "2030-04-01T08:00Z",
    ]);
  });

  it("finds the same latest time as walking through them all, around both changes", async () => {
    const minutes = (max) => fc.integer({ min: 0, max }).map((count) => count * 60_000);
    const requests = [
      { cron: "*/20 * * * *" },
      { cron: "30 2 * * *" },
      { cron: "15 1-3 * * *" },
      { every: "47m" },
    ];
    const nights = ["2030-03-30T23:00Z", "2030-10-26T23:00Z"].map(Date.parse);

    const agrees = (request, night, offset, span) => {
      const [timing, after] = [parse(request), night + offset];
      let walked;
      for (let next = nextDue(timing, after); next <= after + span; next = nextDue(timing, next))
        walked = next;
      assert.equal(latestDue(timing, after, after + span), walked);
    };
    const property = fc.property(
      fc.constantFrom(...requests),
      fc.constantFrom(...nights),
      minutes(240),
      minutes(240),
      agrees,
    );
    await fc.assert(property, { seed: 9, numRuns: 60 });
  });
});
