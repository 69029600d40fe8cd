import assert from "node:assert/strict";
import { simulate } from "./scenarios.js";
import { Simulation } from "./simulation.js";

const child = (...steps) => ({ type: "child", steps, gate: "none" });
const act = (action, afterMs, number = 0) => ({ action, afterMs, number });

/** Plays a scenario that is written by hand. It rejects if a promise is broken or the run misses its result. */
async function play(workflow, actions, more) {
  const quiet = { crashes: [], concurrency: 8, maxCostUsd: 1000, timing: 1 };
  const simulation = new Simulation({ ...quiet, workflow, actions, ...more });
  await simulation.play();
  return simulation.events.join("\n");
}

describe("in the simulator", () => {
  it("the promises hold for 100 random scenarios", async () => {
    let crashes = 0;
    for (let seed = 1; seed <= 100; seed++) {
      const { crashCount, failure } = await simulate(seed);
      assert.equal(failure, undefined);
      crashes += crashCount;
    }
    assert.ok(crashes > 500, `Only ${crashes} crashes were simulated.`);
  });

  it("a seed gives the same events at the same times", async () => {
    const timesAndKinds = ({ events }) => events.map((event) => /^ *\d+ ms +\S+ ?[a-z.]*/.exec(event)[0]);
    for (const seed of [7, 20])
      assert.deepEqual(timesAndKinds(await simulate(seed)), timesAndKinds(await simulate(seed)));
  });

  it("Resume continues a child whose timeout the script has thrown", async () => {
    assert.match(await play(child("hang"), []), /"code":"timeout".*script\.rewound/s);
  });

  it("a script gets the answer of a child whose follow-up was stopped while it was set aside", async () => {
    const workflow = { type: "fallback", first: child(), second: child(), isHopeless: true };
    const followUp = { ...act("followUp", 0, 1), waitsForEnd: true };
    assert.match(await play(workflow, [followUp, act("resume", 100)]), /child\.stopping c2/);
  });
});
