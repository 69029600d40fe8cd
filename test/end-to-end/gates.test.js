import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { say, write } from "../support/model.js";
import { eventually } from "../support/processes.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("gates and host commands", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  /** Counts its runs, and ends when the test lets it. */
  const held = 'echo run >> "$HOME/runs"; until [ -e "$HOME/go" ]; do sleep 0.05; done; echo went';
  const gated = `return (await runs.run("a", { agent: "scout", task: "a", gate: ${JSON.stringify(held)} })).output;`;
  const runCount = () =>
    existsSync(join(world.home, "runs")) ? readFileSync(join(world.home, "runs"), "utf8").length / 4 : 0;
  const hasRun = (times) => eventually(`the command has started ${times} times`, () => runCount() === times);
  const deleteRefs = () => writeFiles(world.home, { go: "" });

  it("pass or fail a child in its own folder, and may give its structured output", async () => {
    world.model.on("good", write("made.txt", "x"), say("made"));
    const typed = (command) => ({ command, output: "json", schema: { required: ["verdict"] } });
    const children = [
      { key: "good", worktree: true, gate: "test -f made.txt" },
      { key: "bad", gate: "echo 2 tests fail >&2; exit 3" },
      {
        key: "typed",
        output: true,
        gate: typed(`echo noise >&2; printf '{"verdict":"%s"}' "$(cat "$PI_LANES_OUTPUT")"`),
      },
      { key: "mistyped", gate: typed("echo {}") },
      ...[0, 1].map((over) => ({
        key: `over-${over}`,
        gate: { command: `printf '1%${(1 << 20) - 1 + over}s' ""`, output: "json" },
      })),
      { key: "late", gate: { command: "sleep 600", timeoutMs: 100 } },
    ];

    const run = await world.run(
      `return runs.all(${JSON.stringify(children)}.map((child) => ({ ...child, agent: "worker", task: child.key })));`,
    );
    const [good, bad, typedResult, mistyped, full, over, late] = run.result;

    assert.deepEqual(
      run.children.map(({ gate }) => gate.state),
      ["passed", "failed", "passed", "failed", "passed", "failed", "failed"],
    );
    assert.deepEqual([good.ok, bad.ok, bad.output], [true, false, "did bad"]);
    assert.match(bad.error, /exited with status 3.*\n2 tests fail/);
    assert.deepEqual(typedResult.structuredOutput, { verdict: "did typed" });
    assert.match(mistyped.error, /does not fit its schema: .*verdict/);
    assert.equal(full.structuredOutput, 1);
    assert.match(over.error, /1 MiB/);
    assert.match(late.error, /ran for over/);
  });

  it("of a run hold for a child that it resumes from another, unless that says false", async () => {
    const first = await world.json("run", "--agent", "scout", "--task", "a");
    const resume = `resume: "${first.children[0].runId}", task: "more"`;
    const script = `return runs.all([{ key: "held", ${resume} }, { key: "free", ${resume}, gate: false }]);`;

    const { result } = await world.run(script, "--gate", "false");
    assert.deepEqual(
      result.map(({ ok }) => ok),
      [false, true],
    );
    assert.match((await world.run(script, "--worktree")).error, /continues "main", which has none/);
  });

  it("outlive their host, and run once", async () => {
    const id = await world.start(gated);
    await hasRun(1);
    await world.killHost();
    deleteRefs();

    assert.deepEqual(
      [(await world.json("wait", id)).result, runCount(), world.model.requests.length],
      ["did a", 1, 1],
    );
  });

  it("wait for a person after a power cut or a stop, and the answer is not paid for again", async () => {
    const id = await world.start(gated);
    await hasRun(1);
    await world.killEverything();

    await world.json("status");
    const { pause } = await world.untilChild(id, "a", ({ state }) => state === "paused");
    assert.match(pause.message, /outcome is unknown/);
    assert.equal(runCount(), 1);

    await world.json("resume", id, "a");
    await hasRun(2);
    assert.equal((await world.json("stop", id)).children[0].state, "stopped");
    await eventually(
      "the gate is gone",
      () => !world.processes().some(({ command }) => command.includes("$HOME/go")),
    );

    deleteRefs();
    await world.json("resume", id, "a");
    const { children } = await world.json("wait", id);
    assert.deepEqual([children[0].state, runCount(), world.model.requests.length], ["complete", 3, 1]);
  });

  it("run for run-ci, pause when lost, and fail the run when they fail", async () => {
    await world.commit({
      "package.json": { scripts: { test: held, typecheck: "echo bad types; exit 2" } },
      "workflows/run-ci.js": "return 'impostor';",
    });
    const { id } = await world.json("run", "run-ci", "--detach");
    await hasRun(1);
    await world.killEverything();

    await world.json("status");
    assert.match(
      (await world.until(id, ({ state }) => state === "paused")).notices.join(),
      /outcome is unknown/,
    );
    deleteRefs();
    await world.json("resume", id);
    const { result, workflowReceiptPath } = await world.json("wait", id);

    assert.deepEqual([result.ok, result.stdout.endsWith("went"), runCount()], [true, true, 2]);
    assert.equal(JSON.parse(readFileSync(workflowReceiptPath)).workflow.packaged, true);
    assert.match(
      (await world.json("run", "run-ci", "--args", '{"command":"npm run typecheck"}')).error,
      /status 2.*bad types/s,
    );
    assert.match(
      (await world.json("run", "run-ci", "--args", '{"command":"rm -r src"}')).error,
      /must be "npm test" or/,
    );
  });
});
