import assert from "node:assert/strict";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { addressFile } from "../../src/platform/project.ts";
import { socketPaths } from "../../src/platform/sockets.ts";
import { eventually, isAlive, signal } from "../support/processes.js";
import { eachInWorld } from "../support/world.js";

describe("a host in trouble", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  });

  /** Starts a run of two children in a row, and resolves once the first waits for its model. */
  async function startRun() {
    const gate = world.model.hold("first");
    const id = await world.start(`
      await runs.run("a", { agent: "scout", task: "first" });
      return (await runs.run("b", { agent: "scout", task: "second" })).output;`);
    await gate.reached;
    return { id, gate, host: world.hosts()[0].pid };
  }

  /** Resolves once the command is connected and has shown the run. */
  async function startWaiting(id) {
    const command = world.cli("wait", id);
    await once(command.stderr, "data");
    return { command };
  }

  it("listens again when its sockets and its address are removed, and so does tmux", async () => {
    const { id, gate, host } = await startRun();
    const server = await world.tmux("display-message", "-p", "#{pid}");
    for (const file of [...Object.values(socketPaths(world.store)), addressFile(world.store)]) rmSync(file);

    assert.equal((await world.json("status")).host.pid, host);
    assert.equal((await world.json("attach", id, "a")).type, "command");
    assert.equal(await world.tmux("display-message", "-p", "#{pid}"), server);

    gate.open();
    assert.equal((await world.json("wait", id)).result, "did second");
  });

  it("is named by each command while it is frozen, and its children lose nothing", async () => {
    const { id, gate, host } = await startRun();
    const { command: waiting } = await startWaiting(id);
    signal(host, "SIGSTOP");
    gate.open();

    const advice = new RegExp(`pid ${host}.*kill -CONT ${host}`);
    const [status, doctor, waited] = await Promise.all([world.json("status"), world.json("doctor"), waiting]);
    assert.equal(status.error.code, "host_frozen");
    for (const text of [status.error.message, doctor.checks.at(-1).message, waited.stderr])
      assert.match(text, advice);
    assert.equal(waited.exitCode, 1);

    signal(host, "SIGCONT");
    assert.deepEqual([(await world.json("wait", id)).result, world.model.requests.length], ["did second", 2]);
  });

  it("ends its children and itself when its store is deleted, and whoever waits is told", async () => {
    const { id, host } = await startRun();
    const { command: waiting } = await startWaiting(id);
    rmSync(world.store, { recursive: true, maxRetries: 3 });

    const { exitCode, stderr } = await waiting;
    assert.equal(exitCode, 1);
    assert.match(stderr, new RegExp(`was deleted.*pid ${host}.*start them again`));
    await eventually("nothing is left running", () => !isAlive(host) && world.processes().length === 0);
  });
});
