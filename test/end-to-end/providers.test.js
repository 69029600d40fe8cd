import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { bash, Gate, rateLimit, say } from "../support/model.js";
import { eachInWorld, headless } from "../support/world.js";

const group = (size, more = "") =>
  `return (await runs.all(Array.from({ length: ${size} }, (_, n) => ({ key: "c" + n, agent: "worker", task: "task " + n + ".", ${more} })))).map((r) => r.output);`;
const twoSteps = ({ step, task }) => (step === 0 ? bash("true") : say(`did ${task}`));

describe("a provider's temporary error", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  /** Refuses every request for this long from the first. */
  function failFor(ms, reply) {
    let endsAt;
    world.model.startOutage(() => {
      endsAt ??= Date.now() + ms;
      return Date.now() < endsAt ? reply : undefined;
    });
  }

  it("costs 16 children under a 45-second 429 at most 40 refused requests, and starts no other child meanwhile", async () => {
    // With pi's own retry delays, as users have them.
    world.configure({ retry: undefined });
    world.model.fallback = twoSteps;
    failFor(45_000, rateLimit());

    const run = await world.run(
      group(48, "timeoutMs: 30000"),
      "--concurrency",
      "16",
      "--timeout-ms",
      "40000",
    );

    assert.deepEqual([run.state, run.result.length, run.error], ["complete", 48, undefined]);
    assert.deepEqual(
      run.children.filter(({ state, attempt }) => state !== "complete" || attempt !== 1),
      [],
    );
    assert.equal(world.model.requests.length, 96);
    assert.ok(world.model.refused.length <= 40, `${world.model.refused.length} refused`);
    assert.ok(new Set(world.model.refused.map(({ task }) => task)).size <= 16);
  });

  it("is waited out for as long as Retry-After says, and every view says for what and until when", async () => {
    const outage = world.model.startOutage(rateLimit(6));
    const id = await world.start(group(1));
    const following = world.cli("wait", id);

    const child = await world.untilChild(id, "c0", ({ waiting }) => waiting?.until);
    const [{ at }] = world.model.refused;
    outage.end();
    assert.deepEqual([child.state, child.pause, child.waiting.provider], ["running", undefined, "scripted"]);
    assert.ok(child.waiting.until >= at + 6000);
    assert.match((await world.cli("status", id)).stdout, /waiting for scripted until \d.*Too many requests/s);

    let answeredAt;
    world.model.fallback = () => {
      answeredAt = Date.now();
      return say("done");
    };
    assert.match((await following).stderr, /c0: It is waiting for scripted until \d/);
    assert.ok(answeredAt >= at + 6000);
    assert.equal(world.model.refused.length, 1);
  });

  const faults = {
    "a 529 that does not say Overloaded": { status: 529, error: "Not now" },
    "a dropped connection": { fault: "drop" },
    "a usage limit that resets": { status: 403, error: "You have hit your usage limit. Try again in 1s." },
    "a stream that stalls for longer than httpIdleTimeoutMs": { fault: "stall" },
  };
  for (const backend of ["headless", "tmux"]) {
    it(`of each kind lets a child on ${backend} continue its conversation, which never shows the error`, async () => {
      world.configure({ httpIdleTimeoutMs: 1500 });
      const steps = Object.values(faults).flatMap((fault, index) => [bash(`echo ${index}`), fault]);
      world.model.on("task", ...steps, say("done"));

      const run = await world.run(group(1), "--backend", backend);
      assert.deepEqual([run.result, run.children[0].attempt], [["done"], 1]);
      assert.deepEqual(
        world.model.requests.at(-1).messages.map(({ role }) => role),
        ["user", ...Object.keys(faults).flatMap(() => ["assistant", "tool"])],
      );
    });
  }

  it("holds the children of another run too", async () => {
    const outage = world.model.startOutage(rateLimit());
    const first = await world.start(group(1));
    await world.untilChild(first, "c0", ({ waiting }) => waiting);

    const second = await world.start(
      'return (await runs.run("b", { agent: "scout", task: "other" })).output;',
    );
    const held = await world.untilChild(second, "b", ({ waiting }) => waiting);
    assert.deepEqual([held.state, held.attempt], ["pending", 0]);

    outage.end();
    assert.equal((await world.json("wait", second)).result, "did other");
    assert.equal((await world.json("wait", first)).state, "complete");
  });

  it("is still waited out after everything has died, with the steps before it kept", async () => {
    const gate = new Gate();
    world.model.on("task", bash("echo one"), gate.before(rateLimit(8)), say("done"));
    const id = await world.start(group(1));
    await gate.reached;
    gate.open();
    const { waiting } = await world.untilChild(id, "c0", (child) => child.waiting?.until);
    await world.killEverything();

    assert.deepEqual((await world.json("wait", id)).result, ["done"]);
    assert.ok(Date.now() >= waiting.until);
    assert.deepEqual(
      world.model.requests.map(({ step }) => step),
      [0, 1, 1],
    );
  });

  it("pauses the run after lanes.providerWaitMs, and Resume tries again", async () => {
    world.configure({ lanes: { providerWaitMs: 2000 } });
    const outage = world.model.startOutage(rateLimit(3600));
    const id = await world.start(group(3), "--concurrency", "2");

    const { children } = await world.until(
      id,
      (run) => run.children.length > 0 && run.children.every(({ pause }) => pause),
    );
    assert.deepEqual(
      children.map(({ pause }) => pause.cause),
      ["outage", "outage", "outage"],
    );
    assert.match(children[0].pause.message, /scripted has been failing for 2s.*Too many requests.*Resume/);

    outage.end();
    await world.json("resume", id);
    assert.equal((await world.json("wait", id)).state, "complete");
    assert.equal(world.model.requests.length, 3);
  });

  it("does not cover a 400, a 401 or an empty account, which fail at once", async () => {
    world.model.on("task 0", { status: 400, error: "The request timed out in validation" });
    world.model.on("task 1", { status: 401, error: "Bad key" });
    world.model.on("task 2", { status: 429, error: "insufficient_quota: check your plan" });

    const { children } = await world.run(group(3));
    assert.deepEqual(
      children.map(({ state }) => state),
      ["failed", "failed", "failed"],
    );
  });

  it("fails the children of an address that has never answered", async () => {
    const server = createServer((socket) => socket.destroy());
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    world.configureModel({ baseUrl: `http://127.0.0.1:${server.address().port}/v1` });
    // It is two minutes, or this if it is shorter.
    world.configure({ lanes: { providerWaitMs: 3000 } });

    const run = await world.run(group(3), "--concurrency", "2").finally(() => server.close());
    assert.deepEqual([run.state, ...run.children.map(({ state }) => state)], Array(4).fill("failed"));
    assert.match(run.children[0].error, /scripted has not answered once in 3s.*Check its address/);
  });
});
