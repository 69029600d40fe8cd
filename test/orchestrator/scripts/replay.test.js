import assert from "node:assert/strict";
import * as fc from "fast-check";
import { Stage, specOf } from "../../support/stage.js";

/** Each piece of a script notes all that it can see: results, their order, the clock and random numbers. */
const pieces = {
  chain: (k) =>
    `see(await runs.run("${k}b", { task: (await runs.run("${k}a", { task: "t" + Math.random() })).output }));`,
  fanOut: (k) =>
    `(await runs.all(["a", "fail", "c"].map((task) => ({ key: "${k}" + task, task })))).forEach(see);`,
  race: (k) => `{
    const racers = ["a", "b", "c"].map((task) => runs.run("${k}" + task, { task }));
    const winner = see(await Promise.race(racers));
    see(await runs.run("${k}after-" + winner.key, { task: "t" + Date.now() }));
    await Promise.all(racers);
  }`,
  sideBySide: (k) => `await Promise.all(["x", "y"].map(async (lane) => {
    for (const stage of [1, 2]) see(await runs.run("${k}" + lane + stage, { task: "t" + seen.length }));
  }));`,
  lanes: (k) => `(await runs.lanes(["a", "block", "fail"].map((task) => ({
    key: "${k}" + task,
    stages: [{ key: "one", task, gate: { command: "true" } }, { key: "two", task: "t" }],
  })))).forEach((lane) => see({ key: lane.key, output: lane.stages.map((stage) => stage.state) }));`,
  steers: (k) => `{
    const children = ["a", "deaf"].map((task) => runs.run("${k}" + task, { task }));
    for (const task of ["a", "deaf"]) see({ output: [await runs.steer("${k}" + task, "hi"), (await runs.status("${k}" + task)).state] });
    await Promise.all(children);
  }`,
  state: () => `{
    const before = state.get("count");
    await state.set("count", 1);
    see({ output: [await before, await state.get("count")] });
    await state.set("count", (await state.get("count")) + ((await before) ?? 1));
  }`,
  refusal: (k) =>
    `see(await runs.run("${k}", { task: "refuse" }).catch(() => runs.run("${k}", { task: "again" })));`,
};

function scriptOf(names) {
  return `
    const seen = [];
    function see(result) {
      seen.push([result.key, result.output, Date.now(), new Date().getTime(), Math.random()]);
      emit(seen.at(-1));
      return result;
    }
    ${names.map((name, index) => pieces[name](`p${index}`)).join("\n")}
    (await runs.all([1, 2].map((n) => ({ key: "costly" + n, task: "costly" })))).forEach(see);
    return seen;`;
}

function chooser(picks) {
  let turn = 0;
  return (children) => children[picks[turn++ % picks.length] % children.length];
}

async function onStage(work) {
  const stage = new Stage();
  return work(stage).finally(() => stage.close());
}

/** Counts the effects that must happen exactly once, wherever the journal is cut off. */
function countEffects(records) {
  const entries = records.map(({ entry }) => entry);
  const steers = entries.filter(({ type }) => type === "child.steered").map(({ key }) => key);

  return {
    steersSentTwice: steers.length - new Set(steers).size,
    gated: entries.filter(({ type }) => type === "child.gated").length,
    sets: entries.filter(({ sets }) => sets).length,
    overBudget: entries.filter(({ outcome }) => outcome?.partialReason).length,
  };
}

describe("replay", () => {
  it("after a crash at any journal entry, repeats what the script had seen and launches nothing twice", async () => {
    const names = fc.shuffledSubarray(Object.keys(pieces), { minLength: 2, maxLength: 3 });
    const picks = fc.array(fc.nat(5), { minLength: 3, maxLength: 6 });

    const property = fc.asyncProperty(names, picks, picks, fc.nat(), async (names, first, second, seed) => {
      const original = await onStage(async (stage) => {
        const ending = await stage.play(
          stage.runs.create(
            "run",
            specOf(scriptOf(names), { seed, usageBudget: { tokens: { hard: 1000 } } }),
            [],
          ),
          chooser(first),
        );
        return { ending, records: stage.journal.read("run", (records) => records) };
      });
      assert.equal(original.ending.problem?.code, names.includes("lanes") ? "lane_blocked" : undefined);

      for (let cut = 1; cut < original.records.length; cut++) {
        await onStage(async (stage) => {
          stage.journal.append(original.records.slice(0, cut));
          const run = stage.runs.get("run");
          const launchedBefore = [...run.state.children.keys()];
          const receivedBefore = run.state.received.filter(({ outcome }) => outcome.type === "result").length;

          // What had not happened by the cut happens in another order, and at other times.
          const { result } = await stage.play(run, chooser(second));
          const emitted = run.state.log.map(({ value }) => value);
          const known = original.records.slice(0, cut).flatMap(({ entry }) => entry.lines ?? []).length;

          assert.deepEqual(result.slice(0, known), original.ending.result.slice(0, known));
          assert.deepEqual(emitted, result);
          assert.equal(result.length, original.ending.result.length);
          assert.deepEqual([...launchedBefore, ...stage.launched], [...run.state.children.keys()]);
          assert.deepEqual(
            countEffects(stage.journal.read("run", (records) => records)),
            countEffects(original.records),
          );
          assert.equal(
            stage.journal.missionState("mission").get("count"),
            names.includes("state") ? 2 : undefined,
          );
          if (receivedBefore === run.state.children.size) assert.deepEqual(result, original.ending.result);
        });
      }
    });

    const examples = [[["lanes", "steers", "state"], [0, 2, 1], [1, 0, 3], 1]];
    await fc.assert(property, {
      seed: 20261231,
      numRuns: Number(process.env.PROPERTY_RUNS ?? 5),
      endOnFailure: true,
      examples,
    });
  });
});
