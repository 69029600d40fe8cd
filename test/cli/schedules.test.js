import assert from "node:assert/strict";
import { existsSync, rmSync } from "node:fs";
import { printLead, subagent, toolResults } from "../support/lead.js";
import { bash, lastSaid, say } from "../support/model.js";
import { eventually } from "../support/processes.js";
import { eachInWorld, headless } from "../support/world.js";

describe("schedules", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  it("fire the stored script exactly once across a crash, from the base as it then is", async () => {
    const gate = world.model.hold("triage", bash("cat late.txt"), bash("cat late.txt"), (request) =>
      say(lastSaid(request)),
    );
    const file = world.script(
      'return (await runs.run("a", { agent: "worker", task: args.task, worktree: true })).output;',
      "nightly",
    );
    const flags = ["--every", "1d", "--args", '{"task":"triage"}', "--base-ref", "main"];
    const daily = await world.json("schedule", "add", file, ...flags, "--name", "daily");
    await world.cli("schedule", "pause", "daily");
    const { id, nextAt } = await world.json("schedule", "add", file, "--at", "+6s", ...flags.slice(2));

    await world.killEverything();
    world.script("throw new Error('edited');", "nightly");
    await world.commit({ "late.txt": "committed later" });
    await eventually("it is due", () => Date.now() > nextAt);

    await world.cli("status");
    await gate.reached;
    await world.killEverything();

    const [paused, done] = await world.json("schedule", "list");
    const run = await world.json("wait", done.last.run);
    assert.deepEqual(
      [run.result, run.scheduleId, done.state, paused.state],
      ["committed later", id, "done", "paused"],
    );
    assert.equal((await world.json("status")).runs.length, 1);
    assert.match(
      (await world.cli("schedule")).stdout,
      /nightly +once · done · last [\d :-]+\S+, complete · run \w{12}/,
    );
    assert.equal((await world.json("schedule", "remove", daily.id.slice(0, 4))).name, "daily");
  });

  it("keep a host for as long as one is active, and give each run the environment of whoever added it", async () => {
    world.model.on("tick", bash("echo $TOKEN"), (request) => say(lastSaid(request)));
    await world.cli("agents");
    await world.json("schedule", "add", "--agent", "worker", "--task", "tick", "--every", "4s", {
      env: { TOKEN: "mine" },
    });
    await eventually("it has fired twice", () => world.model.requestsFor("tick").length > 2);

    await world.cli("schedule", "remove", "worker");
    const { runs } = await world.json("status");
    assert.equal((await world.json("wait", runs.at(-1).id)).result.trim(), "mine");
    await eventually("the host has gone", () => world.hosts().length === 0);
  });

  it("go on with a key that is handed over after a restart, and under a host that a person starts", async () => {
    const env = { KEY: "secret" };
    world.configureModel({ apiKey: "$KEY" });
    await world.json("schedule", "add", "--agent", "scout", "--task", "look", "--every", "2s", { env });
    await world.killEverything();
    const asked = world.model.requests.length;

    await world.cli("status");
    const serve = await world.serve();
    await eventually("it is held up", async () => /paused/.test((await world.cli("schedule")).stdout));
    assert.equal((await world.json("status")).host.pid, serve.pid);

    await world.cli("schedule", "resume", "scout", { env });
    await eventually("it has fired twice", () => world.model.requests.length >= asked + 2);
    await world.cli("schedule", "remove", "scout");
  });

  it("let their host go once the project has been deleted", async () => {
    await world.json("schedule", "add", world.script("return 1;"), "--every", "1s");
    rmSync(world.root, { recursive: true });
    await eventually("the host has gone", () => world.hosts().length === 0);
  });

  it("refuse a bad time, zone, expression, script or agent when it is entered", async () => {
    const add = (...args) => world.cli("schedule", "add", ...args);
    const good = world.script("return 1;");
    for (const [flags, message] of [
      [["--at", "2001-01-01 09:00"], /has passed/],
      [["--cron", "0 9 * * *", "--timezone", "Berlin"], /not a time zone/],
      [["--cron", "0 25 * * *"], /not a cron expression/],
    ]) {
      const { exitCode, stderr } = await add(good, ...flags);
      assert.deepEqual([exitCode, message.test(stderr)], [2, true], stderr);
    }
    assert.equal(existsSync(world.store), false);

    assert.match((await add(world.script("return (", "torn"), "--every", "1h")).stderr, /torn\.js:1/);
    assert.match((await add("--agent", "nobody", "--task", "x", "--every", "1h")).stderr, /nobody/);
    assert.deepEqual(await world.json("schedule", "list"), []);
  });

  it("are made, run, paused and removed by a lead", async () => {
    const create = { action: "schedule.create", name: "weekly", agent: "scout", task: "look" };
    world.model.on(
      "each Monday",
      subagent({ ...create, cron: "0 9 * * 8" }),
      subagent({ ...create, options: { cron: "0 9 * * 1", timezone: "Asia/Tokyo" } }),
      subagent({ action: "schedule.run", id: "weekly" }),
      subagent({ action: "wait" }),
      subagent({ action: "schedule.pause", id: "weekly" }),
      subagent({ action: "schedule.remove", id: "weekly" }),
      say("Done."),
    );
    await printLead(world, "each Monday");

    const [refused, made, , result, paused, removed] = toolResults(world, "each Monday");
    assert.match(refused, /is not a cron expression/);
    assert.match(made, /weekly: 0 9 \* \* 1 \(Asia\/Tokyo\) · next \S+ \d\d:\d\d \S+ · not run yet/);
    assert.match(result, /did look/);
    assert.match(paused, /paused · last .*complete/);
    assert.match(removed, /^Removed/);
  });
});
