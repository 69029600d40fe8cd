import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { bash, Gate, handIn, lastSaid, say, write } from "../support/model.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("a retry pays only for what is missing:", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  const step = (key, more = "", agent = "worker") =>
    `await runs.run("${key}", { agent: "${agent}", task: "${key}", ${more} })`;
  const stepsOf = (task) => world.model.requestsFor(task).map(({ step }) => step);
  const reused = (run) => run.children.filter(({ reusedFrom }) => reusedFrom).map(({ key }) => key);
  const refusal = { status: 401, error: "Bad key" };

  it("a child that its provider failed continues in its session and worktree, twice over, unless --fresh", async () => {
    world.model.on("a", write("one.txt", "1"), refusal, write("two.txt", "2"), refusal, say("done"));
    const failed = await world.run(`return (${step("a", "worktree: true")}).output;`);
    await world.json("retry", failed.id);

    const run = await world.json("retry", failed.id);
    assert.deepEqual([run.result, run.children[0].cwd], ["done", failed.children[0].cwd]);
    assert.deepEqual(stepsOf("a"), [0, 1, 1, 2, 2]);
    assert.deepEqual((await world.json("apply", run.id)).files, ["one.txt", "two.txt"]);

    world.model.on("b", bash("true"), refusal, say("done"));
    const other = await world.run(step("b"));
    await world.json("retry", other.id, "--fresh");
    assert.deepEqual(stepsOf("b"), [0, 1, 0]);
  });

  it("a child that was stopped or timed out continues, and reads the steer that it had missed", async () => {
    const [a, b] = [new Gate(), new Gate()];
    world.model.on("a", bash("true"), a.before(say("never")), (request) => say(lastSaid(request)));
    world.model.on("b", bash("true"), b.before(say("never")), say("in time"));
    const script = (ms) =>
      `return (await runs.all([{ key: "a", agent: "worker", task: "a" }, { key: "b", agent: "worker", task: "b", timeoutMs: ${ms} }])).map((r) => r.output);`;
    const id = await world.start(script(8000));
    await Promise.all([a.reached, b.reached]);
    await world.json("steer", id, "a", "be brief", "--ack-timeout-ms", "1");
    await world.json("stop", id, "a");
    await world.json("wait", id);

    const run = await world.json("retry", id, world.script(script(60_000)));
    assert.deepEqual(run.result, ["be brief", "in time"]);
    assert.deepEqual(
      [stepsOf("a"), stepsOf("b")],
      [
        [0, 1, 1],
        [0, 1, 1],
      ],
    );
  });

  it("a child that failed its gate gets the edited gate with no request, and resume fixes it if that fails too", async () => {
    world.model.on("a", write("a.txt", "a"), say("written"), write("fixed.txt", "x"), say("fixed"));
    const script = (gate) =>
      world.script(
        `const a = ${step("a", `worktree: true, gate: ${JSON.stringify(gate)}`)}; return a.output;`,
      );
    const { id } = await world.json("run", script("tset -f a.txt"));

    const killed = await world.json("retry", id, script("kill -9 $$"));
    assert.match(
      killed.error,
      new RegExp(`status 137.*To have the child fix this: pi-lanes resume ${killed.id} a`, "s"),
    );
    const passed = await world.json("retry", id, script("test -f a.txt"));
    assert.deepEqual(
      [passed.result, passed.children[0].handoff.objection, stepsOf("a")],
      ["written", undefined, [0, 1]],
    );

    const stricter = await world.json("retry", id, script("ls fixed.txt"));
    assert.deepEqual([stricter.children[0].handoff.objection, stepsOf("a")], ["gate failed", [0, 1]]);
    await world.json("resume", stricter.id, "a");
    assert.equal((await world.json("wait", stricter.id)).result, "fixed");
    assert.match(lastSaid(world.model.requests[2]), /^Your work did not pass.*No such file or directory$/s);
  });

  it("a gate that lacked its set-up gets that first, and what set-up makes stays out of the handoff", async () => {
    world.model.on("a", write("a.txt", "a"), say("written"));
    const { id } = await world.run(step("a", 'worktree: true, gate: "test -f installed"'));
    const retryWith = (setup) => {
      world.configure({ lanes: { worktree: { setup } } });
      return world.json("retry", id);
    };

    assert.match((await retryWith("touch half-made; false")).error, /set-up command exited with status 1/);
    const run = await retryWith("touch installed");
    assert.deepEqual([run.state, stepsOf("a")], ["complete", [0, 1]]);
    assert.deepEqual((await world.json("apply", run.id)).files, ["a.txt"]);
  });

  it("a review runs again when the checkout has changed, but not for the script, .pi, a commit or its own apply", async () => {
    world.model.on("w", write("w.txt", "w"), say("written"));
    world.model.on("judge", handIn({ verdict: "ok" }));
    const script = [
      step("w", "worktree: true"),
      step("writer"),
      step("judge", 'outputSchema: { type: "object" }'),
      step("reader", "", "reviewer"),
    ].join(";");
    writeFiles(world.root, { "workflows/flow.js": script });
    const { id } = await world.json("run", "workflows/flow.js");

    await world.json("apply", id);
    writeFiles(world.root, { ".pi/notes.txt": "x", "workflows/flow.js": `${script}; // edited` });
    await world.commit({});
    assert.deepEqual(reused(await world.json("retry", id, "workflows/flow.js")), [
      "w",
      "writer",
      "judge",
      "reader",
    ]);

    writeFiles(world.root, { "src/basket.js": "// edited by the user\n" });
    assert.deepEqual(reused(await world.json("retry", id)), ["w", "writer"]);
    assert.deepEqual(reused(await world.json("retry", id)), ["w", "writer", "judge", "reader"]);
  });

  it("a read-only child runs again after an edit, and any child after its agent's file has changed", async () => {
    const agent = (prompt, timeoutMs) =>
      writeFiles(world.agentDirectory, { "agents/mine.md": `---\ntimeoutMs: ${timeoutMs}\n---\n${prompt}` });
    agent("Work.", 100_000);
    const { id } = await world.run(
      `await runs.all([{ key: "a", agent: "mine", task: "a" }, { key: "r", agent: "reviewer", task: "r" }]);`,
    );

    agent("Work.", 200_000);
    rmSync(join(world.root, "README.md"));
    assert.deepEqual(reused(await world.json("retry", id)), ["a"]);
    agent("Work harder.", 200_000);
    assert.deepEqual(reused(await world.json("retry", id)), ["r"]);
  });
});
