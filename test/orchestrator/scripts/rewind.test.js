import assert from "node:assert/strict";
import * as fc from "fast-check";
import { newId } from "../../../src/base/ids.ts";
import { resume } from "../../../src/orchestrator/runs/resume.ts";
import { realServices } from "../../support/services.js";
import { Stage, specOf } from "../../support/stage.js";

/** The value of a piece does not depend on the order in which children finish. `t` marks a task that may be stopped. */
const pieces = {
  chain: (k) =>
    `(await runs.run("${k}b", { task: t("after " + (await runs.run("${k}a", { task: t("a") })).output) })).output`,
  summary: (k) =>
    `(await runs.run("${k}sum", { task: "sum " + (await runs.all(["a", "b"].map((n) => ({ key: "${k}" + n, task: t(n) })))).map((r) => r.ok) })).output`,
  fallback: (k) =>
    `(await runs.run("${k}a", { task: t("a") }).catch(async () => { await state.set("${k}", "fell back"); return runs.run("${k}f", { task: "f" }); })).output`,
  lanes: (k) =>
    `(await runs.lanes(["x", "y"].map((n) => ({ key: "${k}" + n, stages: [{ key: "one", task: t(n) }, { key: "two", task: t("two") }] })))).map((l) => l.state)`,
  counter: (k) => `await (async () => {
    for (const n of ["a", "b"]) {
      await runs.all([{ key: "${k}" + n, task: t(n) }]);
      await state.set("${k}", ((await state.get("${k}")) ?? 0) + 1);
    }
    return state.get("${k}");
  })()`,
  steered: (k) => `await (async () => {
    const first = await runs.all([{ key: "${k}a", task: t("a") }]);
    const second = runs.run("${k}b", { task: "b" });
    await runs.steer("${k}b", "hello");
    return [first[0].ok, (await second).ok];
  })()`,
};

/** `stops` are the names of the tasks that are stopped once. The undisturbed run has none. */
function scriptOf(branches, stops) {
  const bodies = branches.map(
    (names, branch) =>
      `(async () => [${names.map((name, index) => pieces[name](`p${branch}${index}`)).join(",")}])()`,
  );
  return `
    const t = (task) => (${JSON.stringify(stops)}.includes(task) ? "once " : "") + task;
    const all = await Promise.all([${bodies.join(",")}]);
    return JSON.stringify(all).replaceAll("once ", "");`;
}

/** Plays a script, and resumes the run until no child is left stopped. */
async function play(script, picks) {
  const stage = new Stage();
  const services = realServices({ store: "/store" });
  const run = stage.runs.create("run", specOf(script), []);
  let turn = 0;
  const unfinished = () =>
    [...run.state.children.values()].filter((child) => !child.success && child.supersededAt === undefined);

  try {
    while (true) {
      const ending = await stage.play(
        run,
        (children) => children[picks[turn++ % picks.length] % children.length],
      );
      for (const { plan } of [...run.state.unsettled])
        run.record({
          type: "child.settled",
          key: plan.key,
          outcome: { state: "stopped", error: "ended" },
          usage: { tokens: 0, costUsd: 0 },
        });
      run.record({ type: "run.ended" });

      const children = [...run.state.children.values()];
      if (unfinished().length === 0)
        return { ending, children, state: Object.fromEntries(stage.journal.missionState("mission")) };
      assert.ok(run.state.replays < 30, "it never finishes");
      await resume(services, run, { id: newId(), isConfirmed: true });
    }
  } finally {
    stage.close();
  }
}

describe("a run whose children are stopped and resumed", () => {
  it("ends as the undisturbed run does, and finishes no work twice", async () => {
    const branches = fc.array(
      fc.array(fc.constantFrom(...Object.keys(pieces)), { minLength: 1, maxLength: 2 }),
      { minLength: 1, maxLength: 3 },
    );
    const stops = fc.subarray(["a", "b", "x", "two"], { minLength: 1 });
    const picks = fc.array(fc.nat(5), { minLength: 3, maxLength: 6 });

    const property = fc.asyncProperty(branches, stops, picks, async (branches, stops, picks) => {
      const calm = await play(scriptOf(branches, []), picks);
      const { ending, state, children } = await play(scriptOf(branches, stops), picks);
      assert.deepEqual([ending, state], [calm.ending, calm.state]);

      const successes = children.flatMap(({ plan, outcomes }) =>
        outcomes
          .filter(({ outcome }) => outcome.state === "complete")
          .map(() => `${plan.scriptKey ?? plan.key} ${plan.task}`),
      );
      assert.equal(new Set(successes).size, successes.length);
      assert.ok(children.every(({ steers }) => steers.size <= 1));
    });
    await fc.assert(property, { seed: 20270102, numRuns: Number(process.env.PROPERTY_RUNS ?? 12) });
  });
});
