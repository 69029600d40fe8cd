import assert from "node:assert/strict";
import { printLead, toolResults } from "../support/lead.js";
import { bash, call, Gate, lastSaid, rateLimit, say, write } from "../support/model.js";
import { eventually } from "../support/processes.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("pausing and resuming", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  const step = (key, more = "") => `runs.run("${key}", { agent: "worker", task: "${key}", ${more} })`;
  const asked = (opening) => world.model.requestsFor(opening).length;
  const refusal = { status: 400, error: "no" };

  it("keeps a pause through the death of the host, and then asks about a change of branch", async () => {
    const gate = world.model.hold("a", bash("true"), say("did a"));
    const id = await world.start(`await ${step("a")};`);
    await gate.reached;
    await world.json("pause", id);
    await world.untilChild(id, "a", ({ isPausing }) => isPausing);
    await world.killHost();
    gate.open();

    // Only the child is left to start a host, and it would have finished by then if it had not waited.
    await eventually("the child has started a host", () => world.hosts().length > 0);
    await world.untilChild(id, "a", ({ pause }) => pause?.cause === "user");
    assert.equal(asked("a"), 1);

    await world.git("switch", "-c", "other");
    assert.match((await world.json("resume", id)).error.message, /now on other.*Add --yes to go ahead\.$/);
    await world.json("resume", id, "--yes");
    assert.equal((await world.json("wait", id)).state, "complete");
  });

  it("continues a stopped child of a live run that is resumed as a whole", async () => {
    const [stopped, other] = [world.model.hold("a", say("never"), say("did a")), world.model.hold("b")];
    const id = await world.start(
      `return (await runs.all([${step("a")}, ${step("b")}])).map(({ ok }) => ok);`,
    );
    await stopped.reached;
    await world.json("stop", id, "a");

    await world.json("resume", id);
    other.open();
    assert.deepEqual((await world.json("wait", id)).result, [true, true]);
  });

  it("leaves alone a failure that the script had dealt with before the run was stopped", async () => {
    world.model.on("a", refusal);
    const fallback = world.model.hold("fallback", say("never"), say("fell back"));
    const id = await world.start(`return (await ${step("a")}.catch(() => ${step("fallback")})).output;`);
    await fallback.reached;
    await world.json("stop", id);

    await world.json("resume", id);
    assert.deepEqual([(await world.json("wait", id)).result, asked("a")], ["fell back", 1]);
  });

  it("leaves a lane blocked and marked if its build finishes without a replay", async () => {
    const [build, two] = [
      world.model.hold("build one", say("never"), write("one.txt", "1"), say("built")),
      world.model.hold("build two"),
    ];
    const id = await world.start(`return runs.lanes(["one", "two"].map((key) => ({ key, stages: [
      { key: "build", agent: "worker", task: "build " + key, worktree: true },
      { key: "review", agent: "reviewer", task: "review " + key } ] })));`);
    await build.reached;
    await world.json("stop", id, "one.build");
    await world.json("resume", id, "one.build", "--no-replay");
    await world.untilChild(id, "one.build", ({ state }) => state === "complete");
    two.open();

    const run = await world.json("wait", id);
    assert.deepEqual([run.state, run.errorCode], ["failed", "lane_blocked"]);
    assert.match(run.children[0].handoff.objection, /^unfinished/);

    const retry = await world.json("retry", id);
    assert.deepEqual(
      [retry.state, retry.children[0].handoff.objection, asked("review one")],
      ["complete", undefined, 1],
    );
  });

  it("does a later child again if the resumed one has changed the checkout that it read", async () => {
    world.model.on("a", refusal, write("a.txt", "A"), say("did a"));
    world.model.on("sum", (request) => (request.step === 0 ? bash("cat a.txt") : say(lastSaid(request))));
    const { id } = await world.run(`await runs.all([${step("a")}]); return (await ${step("sum")}).output;`);

    await world.json("resume", id, "a", "--yes");
    assert.equal((await world.json("wait", id)).result, "A");
  });

  it("marks a handoff in which a superseded child has worked", async () => {
    world.model.on(
      "a",
      write("a.txt", "A"),
      refusal,
      write("fallback.txt", "F"),
      say("fell back"),
      say("did a"),
    );
    const { id } = await world.run(`const [a] = await runs.all([${step("a", "worktree: true")}]);
      if (!a.ok) await runs.run("fallback", { resume: a.runId, task: "Try another way." });`);

    await world.json("resume", id, "a", "--yes");
    const { children } = await world.json("wait", id);
    assert.equal(children[0].handoff.objection, "holds the work of fallback, which was superseded");
  });

  it("starts no child past a hard usage budget", async () => {
    const { id } = await world.run(
      `await ${step("a")}; await ${step("b")};`,
      "--usage-budget",
      '{"tokens":{"hard":1}}',
    );
    assert.equal((await world.json("resume", id)).error.code, "budget_exhausted");
    assert.equal(asked("b"), 0);
  });

  it("puts a message into the very next request of a child that waits for its provider", async () => {
    world.model.on("a", bash("true"), rateLimit(3600), (request) => say(lastSaid(request)));
    const id = await world.start(`return (await ${step("a")}).output;`);
    await world.untilChild(id, "a", ({ waiting }) => waiting);

    await world.json("resume", id, "a", "Do something else.");
    assert.equal((await world.json("wait", id)).result, "Do something else.");
  });

  it("lets a run try a provider at once that has refused only another run", async () => {
    world.model.on("a", rateLimit(3600));
    const first = await world.start(`await ${step("a")};`);
    await world.untilChild(first, "a", ({ waiting }) => waiting);
    const second = await world.start(`await ${step("b")};`);
    await world.untilChild(second, "b", ({ waiting }) => waiting);

    await world.json("resume", second);
    assert.equal((await world.json("wait", second, { timeout: 60_000 })).state, "complete");
    await world.json("stop", first);
  });

  it("lets no lead get round the user's pause by stopping the run first", async () => {
    const [work, lead] = [world.model.hold("work", bash("true"), say("done")), new Gate()];
    let id;
    const action = (name) => () => call("subagent", { action: name, id });
    world.model.on(
      "go",
      call("subagent", { agent: "worker", task: "work" }),
      async (request) => (await lead.before(action("stop"))(request))(),
      action("resume"),
      action("retry"),
      say("finished"),
    );
    const printed = printLead(world, "go");
    await work.reached;
    [{ id }] = (await world.json("status")).runs;
    await world.json("pause", id);
    lead.open();

    await printed;
    for (const index of [2, 3]) assert.match(toolResults(world, "go")[index], /only the user can/);
    assert.equal(asked("work"), 1);
  });

  it("lets a child that a retry continues finish its own nested run, with no secret in the journal", async () => {
    const secret = "sk-0123456789abcdefghij";
    const options = { env: { MY_TOKEN: secret } };
    writeFiles(world.agentDirectory, { "agents/boss.md": "---\ntools: subagent\n---\nDelegate." });
    const cutOff = new Gate();
    world.model.on("inner", bash("echo 1"), cutOff.before(say("never")), say("inner answer"));
    world.model.on(
      "boss",
      call("subagent", { agent: "worker", task: `inner ${secret}`, async: false }),
      ({ messages }) => {
        const [, id] = /stopped with you: (\w+)/.exec(messages.map(({ text }) => text).join());
        return call("subagent", { action: "retry", id, async: false });
      },
      (request) => say(lastSaid(request)),
    );
    const id = await world.start(
      'return (await runs.run("boss", { agent: "boss", task: "boss" })).output;',
      options,
    );
    await cutOff.reached;
    await world.json("stop", id);
    await world.json("wait", id);

    assert.match((await world.json("retry", id, options)).result, /inner answer/);
    assert.deepEqual(
      world.model.requestsFor("inner").map(({ task, step }) => [task, step]),
      [0, 1, 1].map((step) => ["inner [secret MY_TOKEN]", step]),
    );
    assert.doesNotMatch((await world.cli("logs", id, "boss", options)).stdout, new RegExp(secret));
  });
});
