import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { twoFeatures } from "../../demo/model/two-features.ts";
import { bash, Gate, say } from "../support/model.js";
import { eventually, isAlive } from "../support/processes.js";
import { eachInWorld, writeFiles } from "../support/world.js";

describe("pi-lanes", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  });

  it("runs the main job, and hands back patches that apply", async () => {
    world.model.fallback = twoFeatures;
    const { exitCode, stdout, stderr } = await world.cli("run", "two-features", "--json");
    const run = JSON.parse(stdout);

    assert.equal(exitCode, 0);
    assert.match(run.result, /I read 2 patches.*No file is in both/);
    assert.match(
      stderr,
      /^scout running.*^scout complete.*^money running.*^review complete.*^two-features .* complete/ms,
    );
    assert.deepEqual(
      run.children.map(({ key, state, attempt, model, handoff }) => [
        key,
        state,
        attempt,
        model,
        handoff?.state,
      ]),
      [
        ["scout", "complete", 1, "scripted/stand-in", undefined],
        ["discounts", "complete", 1, "scripted/stand-in", "ready"],
        ["money", "complete", 1, "scripted/stand-in", "ready"],
        ["review", "complete", 1, "scripted/stand-in", undefined],
      ],
    );
    assert.ok(run.usage.tokens > 1000 && run.usage.costUsd > 0);
    assert.equal(JSON.parse(readFileSync(run.workflowReceiptPath)).result, run.result);
    assert.equal(await world.git("status", "--porcelain"), "");

    for (const { key, handoff } of run.children.slice(1, 3)) {
      const patch = await world.cli("diff", run.id.slice(0, 6), key, {
        encoding: "buffer",
        stripFinalNewline: false,
      });
      assert.deepEqual(Buffer.from(patch.stdout), readFileSync(handoff.patchPath));
      await world.git("apply", handoff.patchPath);
    }
    assert.match(world.read("src/basket.js"), /discountPercent/);
    assert.match(world.read("src/money.js"), /formatMoney/);

    // The host that the command started goes by itself, and a later command still finds the run.
    await eventually("nothing runs", () => world.processes().length === 0);
    const status = await world.json("status");
    assert.deepEqual([status.host, status.runs.map(({ id }) => id)], [null, [run.id]]);
    assert.equal((await world.json("-C", run.children[1].cwd, "status", run.id)).result, run.result);
  });

  it("runs one agent on a task from a file, verbatim, and pipes its answer unchanged", async () => {
    const task = `/not-a-command $(echo no) "quoted" é\n${"long ".repeat(20_000)}end`;
    writeFiles(world.home, { "task.txt": `\ufeff${task.replaceAll("\n", "\r\n")}` });
    world.model.fallback = () => say("plain \x1b[31mtext\r\n\fmore");

    const { exitCode, stdout } = await world.cli("run", "--agent", "scout", "--task-file", "../task.txt");
    assert.deepEqual([exitCode, stdout], [0, "plain \x1b[31mtext\r\n\fmore"]);
    assert.equal(world.model.requests[0].task, task);
  });

  it("keeps to the concurrency limit, and passes args", async () => {
    const gates = ["a", "b"].map((task) => world.model.hold(task));
    const script = `return (await runs.all(args.keys.map((key) => ({ key, agent: "scout", task: key })))).map((r) => r.output);`;
    const id = await world.start(script, "--concurrency", "2", "--args", '{"keys": ["a", "b", "c"]}');

    await Promise.all(gates.map(({ reached }) => reached));
    const { host, runs } = await world.json("status");
    assert.equal(host.kind, "serve");
    assert.deepEqual(
      runs[0].children.map(({ state }) => state),
      ["running", "running", "pending"],
    );

    gates[0].open();
    await world.untilChild(id, "c", ({ state }) => state === "complete");
    gates[1].open();
    assert.deepEqual((await world.json("wait", id)).result, ["did a", "did b", "did c"]);
  });

  it("stops a child with the server that it started, keeps its work, and lets the others go on", async () => {
    const gate = new Gate();
    const stubborn = `node -e 'process.on("SIGTERM", () => {}); fs.writeFileSync("../server.pid", "" + process.pid); setInterval(() => {}, 1000)'`;
    const startServer = `echo half > half.txt; (nohup ${stubborn} >/dev/null 2>&1 &); until [ -s ../server.pid ]; do sleep 0.05; done`;
    world.model.on("serve", bash(startServer), gate.before(say("never")));

    const id = await world.start(`
      const all = await runs.all([{ key: "a", agent: "worker", task: "serve", worktree: true }, { key: "b", agent: "scout", task: "b" }]);
      return all.map(({ ok }) => ok);`);
    await gate.reached;
    const server = Number(readFileSync(join(world.store, "worktrees", "server.pid"), "utf8"));
    assert.ok(isAlive(server));

    const [stopped] = (await world.json("stop", id, "a")).children;
    assert.deepEqual([stopped.state, stopped.handoff.state, isAlive(server)], ["stopped", "ready", false]);
    assert.deepEqual((await world.json("wait", id)).result, [false, true]);
  });

  it("stops the run on Ctrl-C, queued children included, and leaves no trace", async () => {
    const gate = world.model.hold("a");
    const script = `await runs.all(["a", "b"].map((key) => ({ key, agent: "worker", task: key })));`;
    const command = world.cli("run", world.script(script), "--worktree", "--concurrency", "1", "--json");

    await gate.reached;
    command.kill("SIGINT");
    const { exitCode, stdout } = await command;
    const run = JSON.parse(stdout);

    assert.deepEqual(
      [exitCode, run.state, run.children.map(({ state }) => state)],
      [1, "stopped", ["stopped", "stopped"]],
    );
    assert.equal(existsSync(run.children[0].cwd), false);
    await world.assertNoTrace();
  });

  it("ends a run that is out of time, as partial", async () => {
    world.model.hold("slow");
    const run = await world.run(
      `await runs.run("a", { agent: "scout", task: "slow" });`,
      "--timeout-ms",
      "1500",
    );

    assert.deepEqual([run.state, run.terminalOutcome], ["failed", { state: "partial", reason: "timeout" }]);
    assert.equal(run.children[0].state, "stopped");
  });

  it("says in its last line that children failed, though the script returned", async () => {
    world.model.fallback = () => ({ status: 400, error: "refused" });
    world.model.on("c", say("done"));
    const script = `await runs.all(["a", "b", "c"].map((key) => ({ key, agent: "scout", task: key }))); return "fine";`;
    const { stderr } = await world.cli("run", world.script(script));

    assert.match(stderr, /^a, b: .*refused.*\n.*complete · 2 children failed: a, b[^\n]*$/m);
  });

  it("hosts under serve, which a second serve respects", async () => {
    const serve = await world.serve();

    assert.deepEqual((await world.json("status")).host, { pid: serve.pid, kind: "serve" });
    assert.equal((await world.json("serve")).error.code, "host_exists");

    serve.kill("SIGTERM");
    assert.equal((await serve.exited).exitCode, 0);
  });

  it("checks the set-up, and makes no store to do so", async () => {
    const { ok, checks } = await world.json("doctor");

    assert.deepEqual(
      [ok, checks.map(({ name, state }) => `${name} ${state}`)],
      [true, ["pi ok", "model ok", "git ok", "tmux ok", "store ok"]],
    );
    assert.deepEqual(await world.json("status"), { host: null, runs: [], notices: [] });
    assert.equal(existsSync(world.store), false);
  });

  it("has help with an example for every command", async () => {
    const commands = [...(await world.cli("--help")).stdout.matchAll(/^ {2}(?!help)([a-z]+) /gm)].map(
      ([, name]) => name,
    );
    assert.ok(commands.length >= 10);

    for (const name of commands)
      assert.match((await world.cli(name, "--help")).stdout, new RegExp(`Example:\n  pi-lanes ${name}`));
  });
});
