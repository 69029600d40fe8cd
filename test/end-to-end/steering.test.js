import assert from "node:assert/strict";
import { bash, lastSaid, say } from "../support/model.js";
import { kill } from "../support/processes.js";
import { eachInWorld } from "../support/world.js";

describe("steering", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  });

  const one = `return (await runs.run("a", { agent: "worker", task: "work" })).output;`;
  const told = () =>
    world.model.requests
      .at(-1)
      .messages.filter(({ role }) => role === "user")
      .map(({ text }) => text);
  const echo = (request) => say(`after ${lastSaid(request)}`);

  it("reaches a child after its step, a follow-up after its turn, and neither once it has ended", async () => {
    const first = world.model.hold("work", bash("true"), echo);
    const id = await world.start(one);
    await first.reached;
    const following = world.cli("logs", id, "a", "-f");

    assert.equal((await world.json("steer", id, "a", "later", "--mode", "follow_up")).state, "queued");
    assert.equal(
      (await world.json("steer", id, "a", "/now \u001b[31m", "--ack-timeout-ms", "1")).state,
      "queued",
    );
    first.open();

    assert.equal((await world.json("wait", id)).result, "after later");
    assert.deepEqual(told(), ["work", "/now \u001b[31m", "later"]);
    assert.match(
      (await following).stdout,
      /^── user\nwork\n\n── assistant\n→ bash .*── message\n\/now \n.*── message\nlater\n\n── assistant\nafter later\n$/s,
    );
    assert.equal((await world.json("logs", id, "a")).at(-1).text, "after later");

    const late = await world.cli("steer", id, "a", "too late");
    assert.deepEqual([late.exitCode, late.stdout.split(":")[0]], [1, "missed"]);
  });

  it("from a script is delivered once, to a child that has yet to start", async () => {
    world.model.on("work", echo);
    const run = await world.run(`
      const child = runs.run("a", { agent: "worker", task: "work" });
      return [(await runs.steer("a", "mind the tests", { ackTimeoutMs: 120000 })).state, (await child).output];`);

    assert.deepEqual(run.result, ["delivered", "after mind the tests"]);
    assert.deepEqual((await world.json("retry", run.id)).result, run.result);
  });

  it("is neither lost nor repeated when the child and the host die", async () => {
    const first = world.model.hold("work", say("never sent"), bash("sleep 600"), echo);
    const id = await world.start(one);
    await first.reached;
    await world.json("steer", id, "a", "once", "--ack-timeout-ms", "1");
    await kill(world.pis()[0].pid);

    await world.untilChild(id, "a", ({ tool }) => tool === "bash");
    await world.json("steer", id, "a", "twice", "--ack-timeout-ms", "1");
    await world.killEverything();

    assert.equal((await world.json("wait", id)).state, "complete");
    assert.deepEqual(
      told().filter((text) => !text.startsWith("Your turn was cut")),
      ["work", "once", "twice"],
    );
  });

  it("outlasts an Esc, which empties pi's queue", async () => {
    const first = world.model.hold("work", say("never sent"), echo);
    const id = await world.start(one);
    await first.reached;
    const pane = await world.paneOf(world.pis()[0].pid);

    await world.json("steer", id, "a", "kept", "--ack-timeout-ms", "500");
    await world.tmux("send-keys", "-t", pane, "Escape");
    await world.untilChild(id, "a", ({ state }) => state === "paused");
    assert.equal(world.model.requests.length, 1);

    await world.tmux("send-keys", "-t", pane, "mine", "Enter");
    assert.equal((await world.json("wait", id)).result, "after kept");
    assert.deepEqual(told(), ["work", "mine", "kept"]);
  });
});
