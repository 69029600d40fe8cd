import assert from "node:assert/strict";
import { bash, call, Gate, handIn, lastSaid, say, write } from "../support/model.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("resume", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  const step = (key, task = `"${key}"`, more = "") =>
    `runs.run("${key}", { agent: "worker", task: ${task}, ${more} })`;
  const states = (run) => run.children.map(({ key, state }) => `${key} ${state}`);
  const asked = (opening) => world.model.requestsFor(opening).length;
  const refusal = { status: 400, error: "no" };

  /** Starts a script, and stops the child with this key and task in its first request. */
  async function stopAt(key, script, ...replies) {
    const gate = world.model.hold(key, say("never"), ...(replies.length > 0 ? replies : [say(`did ${key}`)]));
    const id = await world.start(script);
    await gate.reached;
    await world.json("stop", id, key);
    return id;
  }

  it("makes the run wait for a stopped child, whichever finishes first", async () => {
    const [other, resumed] = [world.model.hold("b"), new Gate()];
    const id = await stopAt(
      "a",
      `return (await runs.all([${step("a")}, ${step("b")}])).map((r) => r.ok && r.output);`,
      resumed.before(say("did a")),
    );

    await world.json("resume", id, "a");
    await resumed.reached;
    other.open();
    await world.untilChild(id, "b", ({ state }) => state === "complete");
    resumed.open();

    const run = await world.json("wait", id);
    assert.deepEqual([run.state, run.result, asked("a"), asked("b")], ["complete", ["did a", "did b"], 2, 1]);
  });

  it("runs the review of a lane whose build was stopped, and leaves the other lane alone", async () => {
    const [build, review] = [new Gate(), new Gate()];
    world.model.on("build one", build.before(say("never")), write("one.txt", "1"), say("built"));
    world.model.on("build two", write("two.txt", "2"), say("built"));
    world.model.on("review one", handIn({ verdict: "ok" }));
    world.model.on("review two", review.before(handIn({ verdict: "ok" })));
    const id = await world.start(`return runs.lanes(["one", "two"].map((key) => ({ key, stages: [
      { key: "build", agent: "worker", task: "build " + key, worktree: true },
      { key: "review", agent: "reviewer", task: "review " + key, outputSchema: { type: "object" } } ] })));`);

    await build.reached;
    await world.json("stop", id, "one.build");
    await review.reached;
    await world.json("resume", id, "one.build");
    await world.untilChild(id, "one.review", ({ state }) => state === "complete");
    review.open();

    const run = await world.json("wait", id);
    assert.deepEqual([run.state, ...run.result.map(({ state }) => state)], Array(3).fill("complete"));
    assert.ok(run.result.every(({ stages }) => stages.every(({ ok }) => ok)));
    assert.deepEqual(["build one", "build two", "review one", "review two"].map(asked), [3, 2, 1, 1]);
    assert.equal((await world.cli("apply", id)).exitCode, 0);
  });

  it("goes on with a chain that had ended, continues its siblings, and changes state once", async () => {
    const sibling = world.model.hold("b", say("never"), say("did b"));
    const gate = world.model.hold("a", say("never"), say("did a"));
    const id = await world.start(`
      const count = async (name) => state.set(name, ((await state.get(name)) ?? 0) + 1);
      await count("before");
      await ${step("first")};
      try {
        const both = await Promise.all([${step("a")}, ${step("b")}]);
        emit("both");
        return (await ${step("last", '"last " + both.join()')}).output;
      } catch (error) {
        await state.set("failed", true);
        throw error;
      } finally {
        await count("after");
      }`);
    await Promise.all([gate.reached, sibling.reached]);
    await world.json("stop", id, "a");
    assert.deepEqual(states(await world.json("wait", id)), ["first complete", "a stopped", "b stopped"]);

    await world.killEverything();
    await world.json("resume", id, "a");
    const { exitCode, stdout } = await world.cli("wait", id);
    assert.deepEqual([exitCode, stdout], [0, "did last did a,did b"]);

    const [mission] = await world.json("missions");
    assert.deepEqual([mission.runs, mission.state], [[id], { before: 1, after: 1 }]);
    assert.deepEqual((await world.json("status", id)).log, [{ kind: "emit", value: "both" }]);
    assert.deepEqual(["first", "a", "b", "last"].map(asked), [1, 2, 2, 1]);
  });

  it("continues all of a stopped run, with its nested runs and the children that had not started", async () => {
    writeFiles(world.agentDirectory, { "agents/boss.md": "---\ntools: subagent\n---\nDelegate." });
    const inner = new Gate();
    world.model.on("inner", bash("echo kept"), inner.before(say("never")), say("inner answer"));
    world.model.on("lead", call("subagent", { agent: "worker", task: "inner", async: false }), (request) =>
      say(
        request.messages.some(({ text }) => text.includes("inner answer"))
          ? "heard the inner answer"
          : "waiting",
      ),
    );
    const held = world.model.hold("a", say("never"), say("did a"));
    const id = await world.start(
      `return (await Promise.all([runs.run("lead", { agent: "boss", task: "lead" }), ${step("a")}])).join();`,
    );
    await Promise.all([inner.reached, held.reached]);

    await world.json("stop", id);
    await Promise.all([world.json("resume", id), world.json("resume", id)]);
    const run = await world.json("wait", id);
    assert.deepEqual(
      [run.result, run.nested.map(({ state }) => state)],
      ["heard the inner answer,did a", ["complete"]],
    );
    assert.deepEqual([asked("inner"), asked("a")], [3, 2]);
    assert.match((await world.json("resume", id)).error.message, /has ended/);
  });

  it("asks first if the script has started other work, then keeps what is the same and sets the rest aside", async () => {
    world.model.on("a", refusal, say("did a"));
    world.model.on("summary", ({ step, task }) => (step === 0 ? write("summary.txt", task) : say(task)));
    const script = `
      const [a] = await runs.all([${step("a")}]);
      await ${step("same")};
      return (await ${step("summary", '"summary " + a.ok', "worktree: true")}).output;`;
    const { id, result } = await world.run(script);
    assert.equal(result, "summary false");

    const { error } = await world.json("resume", id, "a");
    assert.equal(error.code, "confirmation_needed");
    assert.match(
      error.message,
      /started other work because of the failure: same, summary.*--yes.*--no-replay/,
    );
    assert.equal(asked("a"), 1);

    await world.json("resume", id, "a", "--yes");
    const run = await world.json("wait", id);
    assert.deepEqual([run.result, asked("same")], ["summary true", 1]);
    assert.deepEqual(
      run.children.flatMap(({ key, isSuperseded }) => (isSuperseded ? key : [])),
      ["summary"],
    );

    await world.json("apply", id);
    assert.equal(world.read("summary.txt"), "summary true");
    assert.equal((await world.json("retry", id)).children.filter(({ reusedFrom }) => reusedFrom).length, 3);
  });

  it("asks first if the run has been retried or applied, and --no-replay leaves the script as it is", async () => {
    world.model.on("w", write("w.txt", "w"), say("written"));
    world.model.on("a", refusal, refusal, say("did a"));
    const { id } = await world.run(
      `await ${step("w", '"w"', "worktree: true")}; await ${step("a")}; return (await ${step("last")}).output;`,
    );
    await world.json("apply", id);
    assert.match((await world.json("resume", id, "a")).error.message, /already been applied: w/);

    const retry = await world.json("retry", id);
    assert.match((await world.json("resume", id, "a")).error.message, new RegExp(`retried as ${retry.id}`));

    await world.json("resume", id, "a", "--no-replay");
    const { stderr } = await world.cli("wait", id);
    assert.match(stderr, /a finished after the run failed\. To continue from there: pi-lanes retry/);
    assert.equal(asked("last"), 0);

    await world.json("resume", id, "--yes");
    assert.deepEqual([(await world.json("wait", id)).result, asked("a")], ["did last", 3]);
  });

  it("waits for both when two children failed, and is not undone by the second failure", async () => {
    world.model.on("a", refusal, say("did a"));
    world.model.on("b", refusal, say("did b"));
    const { id } = await world.run(
      `const all = await runs.all([${step("a")}, ${step("b")}]); return all.map((r) => r.ok);`,
    );

    await world.json("resume", id, "a");
    assert.deepEqual((await world.json("wait", id)).result, [true, false]);
    await world.json("resume", id, "b");
    assert.deepEqual((await world.json("wait", id)).result, [true, true]);
  });

  it("never restarts the script for a follow-up, and the script's end does not cut a follow-up off", async () => {
    const [last, followUp] = [world.model.hold("last"), new Gate()];
    world.model.on("a", say("first answer"), followUp.before(say("second answer")));
    const id = await world.start(`const a = await ${step("a")}; await ${step("last")}; return a.output;`);
    await last.reached;

    await world.json("resume", id, "a", "and then?");
    await followUp.reached;
    last.open();
    await world.untilChild(id, "last", ({ state }) => state === "complete");
    followUp.open();

    const run = await world.json("wait", id);
    assert.deepEqual(
      [run.result, run.children[0].output, run.replays, asked("last")],
      ["first answer", "second answer", 0, 1],
    );
  });

  it("delivers a steer that a stop had cut off, once", async () => {
    const gate = world.model.hold("a", say("never"), say("did a"));
    const id = await world.start(`await ${step("a")};`);
    await gate.reached;
    await world.json("steer", id, "a", "mind the tests", "--ack-timeout-ms", "1");
    await world.json("stop", id, "a");

    await world.json("resume", id, "a");
    await world.json("wait", id);
    assert.equal(
      world.model.requests.at(-1).messages.filter(({ text }) => text === "mind the tests").length,
      1,
    );
  });

  it("takes the same message twice, and the same request once", async () => {
    const gates = [new Gate(), new Gate()];
    world.model.on("a", ...gates.map((gate) => gate.before(say("never"))), say("did a"));
    const id = await world.start(`return (await ${step("a")}).output;`);
    const client = world.client();

    for (const gate of gates) {
      await gate.reached;
      await client.call("run.interrupt", { run: id });
      await world.json("resume", id, "a", "Continue");
    }
    assert.equal((await world.json("wait", id)).result, "did a");

    const request = { id: "0123456789ab", run: id, key: "a", message: "more", env: world.env };
    for (const _ of [1, 2]) {
      await client.call("run.resume", request);
      await world.json("wait", id);
    }
    assert.equal(asked("a"), 4);
  });

  it("of a child that a retry reused is waited for by the retry", async () => {
    const gate = new Gate();
    world.model.on("a", say("first answer"), gate.before(say("second answer")));
    const retry = await world.json("retry", (await world.run(`await ${step("a")};`)).id);

    await world.json("resume", retry.id, "a", "more");
    const waiting = world.json("wait", retry.id);
    await gate.reached;
    await world.untilChild(retry.id, "a", ({ state }) => state === "running");
    gate.open();
    assert.equal((await waiting).children[0].output, "second answer");
  });

  it("follows a pause that the script never notices, and that costs no request", async () => {
    const [a, b] = [
      world.model.hold("a", bash("true"), (request) => say(lastSaid(request))),
      world.model.hold("b"),
    ];
    const id = await world.start(
      `const [a] = await Promise.all([${step("a")}, ${step("b")}.then(() => ${step("c")})]); return a.output;`,
      "--timeout-ms",
      "60000",
    );
    await Promise.all([a.reached, b.reached]);

    for (const _ of [1, 2])
      assert.ok((await world.json("pause", id)).children.every(({ isPausing }) => isPausing));
    a.open();
    b.open();
    await world.untilChild(id, "c", ({ state }) => state === "paused");
    assert.deepEqual(states(await world.until(id, ({ state }) => state === "paused")), [
      "a paused",
      "b complete",
      "c paused",
    ]);

    await world.json("resume", id, "c");
    await world.untilChild(id, "c", ({ state }) => state === "complete");
    await world.json("steer", id, "a", "read during the pause", "--ack-timeout-ms", "1");
    assert.equal(asked("a"), 1);

    await world.json("resume", id);
    assert.deepEqual(
      [(await world.json("wait", id)).result, world.model.requests.length],
      ["read during the pause", 4],
    );
    assert.match((await world.json("pause", id)).error.message, /has ended/);
  });

  it("asks before a child without a worktree continues on another branch", async () => {
    const gate = world.model.hold("a", say("never"), say("did a"));
    const id = await world.start(`return (await ${step("a")}).output;`);
    await gate.reached;
    await world.killEverything();
    await world.git("switch", "--create", "other");

    await world.json("status");
    const { pause } = await world.untilChild(id, "a", (child) => child.pause);
    assert.match(pause.message, /was working on main, and the checkout is now on other/);

    await world.json("stop", id);
    assert.match((await world.json("resume", id)).error.message, /now on other.*--yes/);
    assert.equal(asked("a"), 1);
    await world.json("resume", id, "--yes");
    assert.equal((await world.json("wait", id)).result, "did a");
  });
});
