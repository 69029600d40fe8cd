import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import which from "which";
import { bash, Gate, lastSaid, say } from "../support/model.js";
import { eventually, kill } from "../support/processes.js";
import { eachInWorld, repository, writeFiles } from "../support/world.js";

const echo = (request) => say(lastSaid(request).trim());
const fanOut = (...tasks) =>
  `return (await runs.all(${JSON.stringify(tasks)}.map((task) => ({ key: task, agent: "worker", task })))).map((r) => r.error ?? r.output);`;

describe("a pool", () => {
  let world;
  eachInWorld(
    (given) => {
      world = given;
    },
    { backend: "headless" },
  );

  it("is what auto means with no tmux and no window, hosts all of a run, and then exits", async () => {
    const bin = join(world.home, "bin");
    mkdirSync(bin);
    symlinkSync(process.execPath, join(bin, "node"));
    symlinkSync(which.sync("git"), join(bin, "git"));
    world.env.PATH = [bin, join(repository, "node_modules", ".bin")].join(delimiter);

    const gates = ["a", "b"].map((task) => world.model.hold(task));
    const id = await world.start(fanOut("a", "b"), "--backend", "auto");
    await Promise.all(gates.map(({ reached }) => reached));
    const { children } = await world.json("status", id);
    assert.deepEqual(
      children.map(({ backend, pid }) => [backend, pid]),
      Array(2).fill(["headless", ...world.warmProcesses("pool").map(({ pid }) => pid)]),
    );
    assert.match((await world.json("attach", id, "a")).error.message, /No terminal is available/);

    const stays = world.client();
    await stays.connect();
    for (const gate of gates) gate.open();
    assert.deepEqual((await world.json("wait", id)).result, ["did a", "did b"]);
    await eventually("the pool has gone", () => world.warmProcesses("pool").length === 0);
  });

  it("serves one environment", async () => {
    const gate = world.model.hold("first");
    world.model.on("second", bash('echo "[$SECRET]"'), echo);
    const id = await world.start(fanOut("first"), { env: { SECRET: "hunter2" } });
    await gate.reached;

    assert.deepEqual((await world.run(fanOut("second"))).result, ["[]"]);
    gate.open();
    await world.json("wait", id);
  });

  it("loses only the child whose extension crashes, exits, hangs on or fails to load", async () => {
    writeFiles(world.agentDirectory, {
      "extensions/moody.ts": `let task;
      export default (pi) => {
        pi.on("before_agent_start", ({ prompt }) => {
          if (task || prompt === "quit") process.exit(3);
          task = prompt;
          if (task === "crash") return new Promise(() => setTimeout(() => { throw new Error("Boom"); }));
        });
        pi.on("session_shutdown", () => task === "cling" && new Promise(() => {}));
      };`,
      "agents/broken.md": "---\nextensions: ./broken.js\n---\nYou never start.",
      "agents/broken.js": 'export default () => { throw new Error("Bad wiring"); };',
    });

    const { result, children } = await world.run(fanOut("crash", "quit", "cling", "calm"));
    assert.match(result[0], /pi exited with: Boom/);
    assert.deepEqual(result.slice(1), ["did quit", "did cling", "did calm"]);
    assert.deepEqual(
      children.slice(1).map(({ attempt }) => attempt),
      [2, 1, 1],
    );
    assert.match((await world.json("run", "--agent", "broken", "--task", "x")).error, /Bad wiring/);
  });

  it("lets nothing of a stopped child write to its session any more", async () => {
    writeFiles(world.agentDirectory, {
      "extensions/late.ts": `import fs from "node:fs";
      export default (pi) => pi.on("message_end", async ({ message }) => {
        if (!JSON.stringify(message).includes("did late")) return;
        fs.writeFileSync("${world.home}/held", "");
        while (!fs.existsSync("${world.home}/go")) await new Promise((resolve) => setTimeout(resolve, 20));
        setTimeout(() => fs.writeFileSync("${world.home}/gone", ""), 100);
      });`,
    });
    const gate = world.model.hold("stay");
    const id = await world.start(fanOut("late", "stay"));
    await eventually("the handler is at work", () => existsSync(join(world.home, "held")));
    await world.cli("stop", id, "late");
    const { sessionFile } = await world.untilChild(id, "late", ({ state }) => state === "stopped");

    writeFiles(world.home, { go: "" });
    await eventually("the handler has returned", () => existsSync(join(world.home, "gone")));
    assert.doesNotMatch(readFileSync(sessionFile, { encoding: "utf8", flag: "a+" }), /did late/);
    gate.open();
    await world.json("wait", id);
  });

  it("lets a child move to a terminal when its step ends, on the same session, with nothing done twice", async () => {
    const after = new Gate();
    const step = bash("sleep 0.1; echo step >> effect.txt; echo stepped");
    world.model.on("a", (request) =>
      /^a$|stepped/.test(lastSaid(request)) ? step : after.before(say("moved"))(request),
    );
    const id = await world.start(fanOut("a"));
    await world.untilChild(id, "a", ({ tool }) => tool);

    assert.equal((await world.json("attach", id, "a")).type, "command");
    const steps = (await after.reached).messages.filter(({ role }) => role === "tool").length;
    const { pid } = await world.untilChild(id, "a", ({ backend }) => backend === "tmux");
    assert.ok(await world.paneOf(pid));

    after.open();
    const { result, children } = await world.json("wait", id);
    assert.deepEqual(
      [result, world.model.requests.length, world.read("effect.txt"), children[0].restores[0].reason],
      [["moved"], steps + 1, "step\n".repeat(steps), "you opened its terminal"],
    );
  });
});

describe("a spare", () => {
  let world;
  eachInWorld(
    (given) => {
      world = given;
    },
    { spares: undefined },
  );

  it("waits for the next child of its own environment, is done without if it dies, and goes with the last run", async () => {
    const gates = ["a", "b", "c"].map((task) => world.model.hold(task));
    const id = await world.start(
      'for (const task of ["a", "b", "c"]) await runs.run(task, { agent: "worker", task });',
      { env: { SECRET: "hunter2" } },
    );
    const nextSpare = (taken) =>
      eventually("a spare waits", () =>
        world.warmProcesses("spare").find(({ pid, command }) => pid !== taken && command === "pi"),
      );
    const first = await nextSpare();

    world.model.on("other", bash('echo "[$SECRET]"'), echo);
    assert.equal((await world.json("run", "--agent", "worker", "--task", "other")).result, "[]");
    assert.doesNotMatch(await world.tmux("show-environment", "-g"), /hunter/);
    assert.equal(world.warmProcesses("spare").length, 1);

    gates[0].open();
    await gates[1].reached;
    assert.equal((await world.untilChild(id, "b", ({ pid }) => pid)).pid, first.pid);
    assert.equal((await world.json("attach", id, "b")).type, "command");

    await kill((await nextSpare(first.pid)).pid);
    gates[1].open();
    gates[2].open();
    const { state, children } = await world.json("wait", id);
    assert.deepEqual([state, children.map(({ attempt }) => attempt)], ["complete", [1, 1, 1]]);
  });
});
