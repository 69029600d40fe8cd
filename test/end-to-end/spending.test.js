import assert from "node:assert/strict";
import { providerConfig } from "../../demo/model/server.ts";
import { printLead, toolResults } from "../support/lead.js";
import { bash, call, Gate, lastSaid, say } from "../support/model.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("spending", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  /** Each request costs just over $3. */
  const costly =
    (steps) =>
    ({ step }) => ({ ...(step < steps ? bash(`echo ${step}`) : say("done")), tokens: 1_000_000 });
  const group = (size) =>
    `return (await runs.all(Array.from({ length: ${size} }, (_, n) => ({ key: "c" + n, agent: "worker", task: "task" + n })))).map((r) => r.output);`;
  const paused = (id) =>
    world.until(
      id,
      ({ state, children }) => state === "paused" && children.every((child) => child.state !== "pending"),
    );
  const withoutPrices = () =>
    world.configureModel({
      models: [{ ...providerConfig("").models[0], cost: undefined, contextWindow: 1e9 }],
    });

  beforeEach(() =>
    world.configureModel({ models: [{ ...providerConfig("").models[0], contextWindow: 1e9 }] }),
  );

  it("pauses at --max-cost within one request for each child, and a higher limit continues with nothing repeated", async () => {
    world.model.fallback = costly(4);
    const id = await world.start(group(4), "--max-cost", "10", "--concurrency", "3");

    const run = await paused(id);
    assert.ok(world.model.requests.length <= 3 + 3, `${world.model.requests.length} requests`);
    assert.deepEqual(run.reachedLimit, { run: id, name: "maxCostUsd", amount: 10 });
    assert.match(
      run.children[0].pause.message,
      new RegExp(`limit of \\$10.*pi-lanes resume ${id} --max-cost 20`),
    );
    assert.equal(run.children[3].attempt, 0);

    const before = world.model.requests.length;
    for (const flags of [[], ["--max-cost", "11"]])
      assert.match(
        (await world.json("resume", id, ...flags)).error.message,
        /has spent \$1\d.*higher --max-cost/,
      );
    await world.killEverything();
    await world.json("status");
    await paused(id);
    assert.equal(world.model.requests.length, before);

    await world.json("resume", id, "--max-cost", "0");
    assert.deepEqual((await world.json("wait", id)).result, Array(4).fill("done"));
    assert.equal(world.model.requests.length, 20);
  });

  it("pauses at $50 by default, also while no host is there to count", async () => {
    const gate = new Gate();
    world.model.on("task", gate.before(bash("true")), costly(100));
    const id = await world.start(group(1));
    await gate.reached;
    await world.killHost();
    gate.open();

    assert.equal((await paused(id)).maxCostUsd, 50);
    assert.equal(world.model.requests.length, 1 + 17);
    await world.json("stop", id);
  });

  it("counts nested children against lanes.maxTokens", async () => {
    world.configure({ lanes: { maxTokens: 2_500_000 } });
    writeFiles(world.agentDirectory, { "agents/boss.md": "---\ntools: subagent\n---\nDelegate." });
    world.model.on(
      "lead",
      call("subagent", { agent: "worker", task: "inner", async: false }),
      say("all done"),
    );
    world.model.on("inner", costly(5));
    const { id } = await world.json("run", "--agent", "boss", "--task", "lead", "--detach");

    await paused(id);
    assert.equal(world.model.requestsFor("inner").length, 3);
    await world.json("resume", id, "--max-tokens", "9000000");
    assert.equal((await world.json("wait", id)).result, "all done");
    assert.equal(world.model.requestsFor("inner").length, 6);
  });

  it("counts a model without prices against 50 million tokens, and refuses only a dollar limit that the user set", async () => {
    withoutPrices();
    world.model.fallback = ({ step }) => ({ ...bash(`echo ${step}`), tokens: 20_000_000 });
    const refused = await world.run(group(1), "--max-cost", "5");
    assert.equal(refused.error.code, "unpriced_model");
    assert.match(refused.error.message, /no prices for scripted\/stand-in.*--max-tokens/);

    const computed = await world.run(
      'const model = "stand-in"; await runs.run("a", { agent: "worker", model, task: "a" });',
      "--max-cost",
      "5",
    );
    assert.match(computed.error, /no prices for scripted\/stand-in/);
    assert.deepEqual(world.model.requests, []);

    const id = await world.start(group(1));
    assert.match(
      (await paused(id)).children[0].pause.message,
      /50000000 tokens on models without prices.*--max-tokens/,
    );
    assert.equal(world.model.requests.length, 3);
    await world.json("stop", id);
  });

  it("lets a lead lower the user's limit and never raise it", async () => {
    world.configure({ lanes: { maxCostUsd: 20 } });
    world.model.on("work", costly(2));
    const start = (maxCostUsd) =>
      call("subagent", { agent: "worker", task: "work", async: false, maxCostUsd });
    const resume = (maxCostUsd) => (request) => {
      const [, id] = /pi-lanes resume (\w+)/.exec(request.messages.map(({ text }) => text).join());
      return call("subagent", { action: "resume", id, maxCostUsd, async: false });
    };
    world.model.on("go", start(21), start(0), start(2), resume(100), resume(20), say("finished"));

    assert.equal((await printLead(world, "go")).stdout, "finished");
    const results = toolResults(world, "go");
    for (const index of [0, 1, 3]) assert.match(results[index], /at most 20, which is the user's limit/);
    assert.match(results[2], /reached its limit of \$2/);
    assert.match(results[4], /complete.*done/s);
  });

  it("lets no lead stop and retry its way past the user's limit", async () => {
    world.configure({ lanes: { maxCostUsd: 2 } });
    world.model.on("work", costly(2));
    const action = (name) => (request) => {
      const [, id] = /pi-lanes resume (\w+)/.exec(request.messages.map(({ text }) => text).join());
      return call("subagent", { action: name, id });
    };
    const start = call("subagent", { agent: "worker", task: "work", async: false });
    world.model.on("go", start, action("stop"), action("retry"), say("finished"));

    await printLead(world, "go");
    assert.match(toolResults(world, "go")[2], /reached the user's spending limit/);
    assert.equal(world.model.requestsFor("work").length, 1);
  });

  it("gives the notices of --usage-budget while the child is still running", async () => {
    const gate = new Gate();
    world.model.on("task", { ...bash("true"), tokens: 5000 }, gate.before(say("done")));
    const id = await world.start(group(1), "--usage-budget", '{"tokens":{"soft":1000,"hard":2000}}');
    await gate.reached;

    assert.match(
      (await world.json("status", id)).notices.join("\n"),
      /soft budget of 1000.*\n.*budget of 2000/,
    );
    gate.open();
    assert.deepEqual((await world.json("wait", id)).result, ["done"]);
  });

  it("warns a child at 8 identical calls and pauses it at 15, and a message gets it out of the loop", async () => {
    world.model.on("task", (request) =>
      lastSaid(request) === "try make" ? say("done") : bash("echo same; false"),
    );
    const id = await world.start(group(1));

    const [child] = (await paused(id)).children;
    assert.deepEqual([child.pause.cause, world.model.requests.length], ["loop", 15]);
    assert.match(child.pause.message, /same call to bash 15 times/);
    const warned = world.model.requests.flatMap((request) =>
      /After 15 such calls you will be paused/.test(lastSaid(request)) ? request.step : [],
    );
    assert.deepEqual(warned, [8]);

    await world.json("resume", id, "c0", "try make");
    assert.deepEqual((await world.json("wait", id)).result, ["done"]);
    assert.equal(world.model.requests.length, 16);
  });

  it("pauses a child whose calls are all refused, but not one that polls or whose results differ", async () => {
    world.configure({ lanes: { noProgressLimit: 2 } });
    world.model.on("task0", ({ step }) => call(`missing_${step}`, { step }));
    world.model.on("task1", bash("sleep 5.1"), bash("sleep 5.1"), say("polled"));
    world.model.on("task2", ({ step }) => (step < 4 ? bash("date +%N") : say("varied")));
    const id = await world.start(group(3));

    const { children } = await paused(id);
    assert.deepEqual(
      children.map(({ state, pause }) => pause?.cause ?? state),
      ["loop", "complete", "complete"],
    );
    await world.json("stop", id);

    world.configure({ lanes: { noProgressLimit: 0 } });
    world.model.on("task0", ({ step }) => (step < 20 ? bash("true") : say("allowed")));
    assert.deepEqual((await world.run(group(1))).result, ["allowed"]);
  });

  it("stops with SIGTERM to the command, as it does with Ctrl-C", async () => {
    const gate = world.model.hold("task");
    const running = world.cli("--json", "run", world.script(group(1)));
    await gate.reached;
    process.kill(running.pid, "SIGTERM");

    const { exitCode, stdout } = await running;
    assert.deepEqual([exitCode, JSON.parse(stdout).state], [1, "stopped"]);
  });
});
