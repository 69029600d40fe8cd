import assert from "node:assert/strict";
import { ask, onRun, printLead, replyWith, subagent, toolResults } from "../support/lead.js";
import { bash, Gate, handIn, lastSaid, say } from "../support/model.js";
import { eventually, kill } from "../support/processes.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("a child that delegates", () => {
  let world;
  eachInWorld((given) => {
    world = given;
    writeFiles(world.agentDirectory, {
      "agents/boss.md": "---\ntools: read, subagent\n---\nYou delegate.",
      "agents/picky.md": "---\ntools: subagent\nallowedAgents: scout, boss\n---\nYou delegate.",
      "agents/lone.md": "---\ntools: subagent\nmaxSubagentDepth: 1\n---\nYou delegate.",
      "agents/stray.md": "---\ntools: read, subagent_supervisor\n---\nYou cannot.",
    });
  }, headless);

  const boss = (more = "") =>
    `return (await runs.run("b", { agent: "boss", task: "manage"${more} })).output;`;
  const worker = (task, more) => subagent({ agent: "worker", task, ...more });
  const relay = (request) => say(`relayed ${/(did|chose) \w+/.exec(lastSaid(request))?.[0]}`);

  it("passes a question up and the answer down, at a concurrency of 1", async () => {
    world.model.on("build", ask("Red or blue?"), (request) =>
      say(`chose ${lastSaid(request).split("\n").at(-1)}`),
    );
    world.model.on(
      "manage",
      worker("build", { async: false }),
      ask("My child wants a colour."),
      replyWith("blue"),
      say("waiting"),
      relay,
    );
    world.model.on(
      "go",
      subagent({ agent: "boss", task: "manage", concurrency: 1 }),
      say("waiting"),
      replyWith("Take blue."),
      say("waiting"),
      relay,
    );

    assert.equal((await printLead(world, "go")).stdout, "relayed chose blue");
    assert.ok(!JSON.stringify(world.model.requestsFor("go")).includes("Red or blue"));
    assert.match(toolResults(world, "manage")[1], /Take blue\.$/);

    const root = (await world.json("status")).runs.find(({ parent }) => !parent);
    const { nested, usage, children } = await world.json("status", root.id);
    assert.deepEqual(nested[0].parent, { run: root.id, key: "main" });
    assert.equal(usage.tokens, children[0].usage.tokens + nested[0].usage.tokens);
    assert.match(
      (await world.cli("status", root.id)).stdout,
      /\n└─ ✓ manage.*\n {3}└─ ✓ \w{12} {2}worker.*\n {6}└─ ✓ build/,
    );
  });

  it("makes no request without a slot, and has not finished until it has heard its runs out", async () => {
    const first = world.model.hold("first");
    const second = world.model.hold("second");
    world.model.on(
      "manage",
      { calls: [...worker("first").calls, ...worker("second").calls] },
      say("waiting"),
      (request) =>
        JSON.stringify(request).match(/did (first|second)/g).length < 2 ? say("one more") : handIn("both"),
    );
    const id = await world.start(boss(', outputSchema: { type: "string" }'), "--concurrency", "1");

    const [earlier, later] = await Promise.race([
      first.reached.then(() => [first, second]),
      second.reached.then(() => [second, first]),
    ]);
    earlier.open();
    await later.reached;
    const asked = world.model.requests.length;
    await world.json("status", id);
    assert.equal(world.model.requests.length, asked);
    later.open();

    assert.match((await world.json("wait", id)).result, /both/);
    assert.ok(!JSON.stringify(world.model.requests).includes("You have not handed in"));
  });

  it("is held to the depth, its agents, the root's budgets and its own runs", async () => {
    const other = await world.run(`return (await runs.run("x", { agent: "scout", task: "other" })).runId;`);
    const now = (args) => subagent({ ...args, async: false });
    const script = (params) => now({ workflowScript: `return runs.run("k", ${JSON.stringify(params)});` });
    world.model.on("alone", worker("x"), say("done"));
    world.model.on("deeper", subagent({ agent: "scout", task: "x" }), {
      ...say("did it myself"),
      tokens: 500_000,
    });
    world.model.on(
      "manage",
      worker("x"),
      now({ agent: "scout", task: "x", gate: "true" }),
      subagent({ action: "stop", id: other.id }),
      script({ resume: other.result, task: "x" }),
      now({ workflow: "parallel", args: { tasks: Array(4).fill({ agent: "scout", task: "x" }) } }),
      now({ agent: "boss", task: "deeper" }),
      now({ agent: "scout", task: "x" }),
      onRun("resume", { message: "x" }),
      say("done"),
    );

    const run = await world.run(
      `await runs.run("lone", { agent: "lone", task: "alone" });
      return (await runs.run("b", { agent: "picky", task: "manage" })).output;`,
      ...["--max-children", "5", "--usage-budget", '{"tokens":{"hard":400000}}'],
    );
    assert.equal(run.result, "done");
    assert.match(toolResults(world, "alone")[0], /1 level deep.*Do the work yourself/);
    assert.match(toolResults(world, "deeper")[0], /2 levels deep.*Do the work yourself/);

    const expected = [
      /not among your allowedAgents. Use one of: scout, boss/,
      /has bash/,
      /There is no run/,
      /which you did not start/,
      /would make 6 children.*limit is 5/,
      /did it myself/,
      /budget of 400000 tokens is spent/,
      /budget of 400000 tokens is spent/,
    ];
    for (const [index, pattern] of expected.entries())
      assert.match(toolResults(world, "manage")[index], pattern);
    assert.equal(world.model.requestsFor("x").length, 0);

    assert.match(
      (await world.json("run", "--agent", "stray", "--task", "x")).error.message,
      /"subagent_supervisor" without "subagent"/,
    );
    world.model.on("go", worker("x"), (request) => say(lastSaid(request)));
    assert.match((await printLead(world, "go", { PI_SUBAGENT_MAX_DEPTH: "0" })).stdout, /turned off/);
  });

  it("takes its runs and their processes with it when it is stopped, and its handoff has their work", async () => {
    world.model.on("build", bash("echo made > made.txt; sleep 600"));
    world.model.on("manage", worker("build"), say("waiting"));
    const id = await world.start(boss(", worktree: true"));
    await eventually("the grandchild sleeps", () =>
      world.processes().some(({ command }) => command === "sleep 600"),
    );

    const { nested } = await world.json("stop", id, "b");
    assert.deepEqual(
      nested.map(({ state }) => state),
      ["stopped"],
    );
    assert.ok(!world.processes().some(({ command }) => command === "sleep 600"));
    assert.match((await world.cli("diff", id, "b")).stdout, /\+made/);
  });

  it("has its child's own handoff applied to the checkout, after its worktree has gone", async () => {
    world.model.on("build", bash("echo made > made.txt"), say("did build"));
    world.model.on("manage", worker("build", { worktree: true, async: false }), relay);
    const { children, nested } = await world.run(boss(", worktree: true"));

    assert.equal(children[0].handoff.worktreePath, undefined);
    assert.equal((await world.json("apply", nested[0].id)).state, "applied");
    assert.equal(world.read("made.txt"), "made\n");
  });

  for (const [how, steps] of [
    ["between turns", [worker("build"), say("waiting")]],
    ["in a blocking call", [worker("build", { async: false })]],
  ]) {
    it(`is not started again until there is news, when it has died waiting ${how}`, async () => {
      world.configure({ lanes: { backend: "tmux" } });
      const [cut, resumed] = [new Gate(), new Gate()];
      world.model.on("build", cut.before(say("never")), resumed.before(say("did build")));
      world.model.on("manage", ...steps, relay);
      const id = await world.start(boss(), "--concurrency", "1");

      await cut.reached;
      await kill((await world.untilChild(id, "b", ({ pid }) => pid)).pid);
      await world.untilChild(id, "b", ({ pid }) => !pid);
      await world.killEverything();

      const waiting = world.json("wait", id);
      await resumed.reached;
      assert.equal(world.pis().length, 1);
      resumed.open();

      const { result, nested } = await waiting;
      assert.deepEqual([result, nested.length], ["relayed did build", 1]);
      assert.equal(world.model.requestsFor("manage").length, steps.length + 1);
    });
  }
});
