import assert from "node:assert/strict";
import { join } from "node:path";
import { bash, Gate, lastSaid, say, write } from "../support/model.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("retry", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  const step = (key, task = key, more = "") =>
    `await runs.run("${key}", { agent: "worker", task: "${task}", ${more} });`;
  const reused = (run) => run.children.filter(({ reusedFrom }) => reusedFrom).map(({ key }) => key);

  it("pays only for the step that failed, and keeps the earlier handoff", async () => {
    world.model.on("write", write("new.txt", "x"), say("written"));
    world.model.on("flaky", { status: 400, error: "no" }, say("fine now"));

    const failed = await world.run(
      `const a = ${step("a", "write", "worktree: true")} const b = ${step("b", "flaky")} return [a.artifactPaths[1], b.output];`,
    );
    assert.equal(failed.state, "failed");

    const retried = await world.json("retry", failed.id);
    assert.deepEqual(retried.result, [failed.children[0].handoff.patchPath, "fine now"]);
    assert.deepEqual(
      [reused(retried), retried.retryOf, retried.children[0].usage.tokens],
      [["a"], failed.id, 0],
    );
    assert.equal(world.model.requestsFor("write").length, 2);
    assert.match((await world.cli("diff", retried.id, "a")).stdout, /new\.txt/);

    assert.deepEqual(reused(await world.json("retry", retried.id)), ["a", "b"]);
  });

  it("pays for no step twice when the first run is retried again and again", async () => {
    world.model.on("broken", { status: 400, error: "no" });
    const { id } = await world.run(step("one") + step("two", "broken") + step("three", "broken"));
    const retry = (script) => world.json("retry", id, world.script(script, "edited"));

    const second = await retry(step("one") + step("two") + step("three", "broken"));
    const third = await retry(step("one") + step("two") + step("three"));

    assert.deepEqual([third.state, reused(third), third.retryOf], ["complete", ["one", "two"], second.id]);
    assert.equal(world.model.requestsFor("two").length, 1);
  });

  it("never gives new code an old review", async () => {
    const { id } = await world.run(step("plan") + step("code") + step("review"));
    const retry = (script) => world.json("retry", id, world.script(script, "edited"));

    assert.deepEqual(reused(await retry(step("plan") + step("code", "other") + step("review"))), ["plan"]);
    assert.deepEqual(reused(await retry(step("plan") + step("code") + step("fix") + step("review"))), [
      "plan",
      "code",
    ]);

    await world.json("resume", id, "code", "revise it");
    await world.json("wait", id);
    assert.deepEqual(reused(await world.json("retry", id)), ["plan", "code"]);
  });

  it("waits for a child that was resumed, and keeps its answer though the follow-up was stopped", async () => {
    const gate = new Gate();
    world.model.on("task", say("first answer"), gate.before(say("never")));
    const { id } = await world.json("run", "--agent", "scout", "--task", "task");

    await world.json("resume", id, "main", "why?");
    await gate.reached;
    assert.match((await world.json("retry", id)).error.message, /"main" of run .* is still running/);

    const [stopped] = (await world.json("stop", id, "main")).children;
    assert.deepEqual([stopped.state, stopped.output], ["stopped", "first answer"]);
    assert.deepEqual(
      [(await world.json("retry", id)).result, world.model.requests.length],
      ["first answer", 2],
    );
  });

  it("reuses a child under a new deadline, but not with an answer that rests on another steer", async () => {
    const script = (facts, timeoutMs) => `
      const writer = runs.run("writer", { agent: "scout", task: "write", timeoutMs: ${timeoutMs} });
      await runs.steer("writer", "${facts}", { mode: "follow_up" });
      return (await writer).output;`;
    const retry = (run, ...given) => world.json("retry", run.id, world.script(script(...given), "edited"));
    world.model.on("write", (request) => say(lastSaid(request)));

    const first = await world.run(script("old facts", 100_000));
    assert.deepEqual(reused(await retry(first, "old facts", 200_000)), ["writer"]);

    const refused = await retry(first, "new facts", 100_000);
    assert.match(refused.error, /does not take this steer into account.*Retry this run/);
    assert.match((await world.json("retry", refused.id)).result, /new facts/);
  });

  it("does a child again once its script has gained a steer for it, unless that comes after its result", async () => {
    const launch = 'const w = runs.run("w", { agent: "scout", task: "write" });';
    const steer = 'await runs.steer("w", "added", { mode: "follow_up" });';
    const retry = (text) =>
      world.json("retry", id, world.script(`${launch} ${text} return (await w).output;`));
    world.model.on("write", (request) => say(lastSaid(request)));
    const { id } = await world.run(`${launch} await w;`);

    assert.equal((await retry(`await w; ${steer}`)).result, "write");
    assert.match((await retry(steer)).error, /does not take this steer into account/);
    assert.equal((await retry(steer)).result, "added");
  });

  it("does not take an edit that was reverted for one that the checkout still holds", async () => {
    for (const text of ["one", "two"])
      world.model.on(text, ({ step }) => (step === 0 ? write("c.txt", text) : say("written")));
    const { id } = await world.run(step("w", "one"));

    await world.json("retry", id, world.script(step("w", "two")));
    const reverted = await world.json("retry", id, world.script(step("w", "one")));
    assert.deepEqual([reused(reverted), world.read("c.txt")], [[], "one"]);
  });

  it("is refused beside another that is at work, and later takes the newest answer of either", async () => {
    const gate = new Gate();
    world.model.on("task", { status: 400, error: "no" }, gate.before(say("retried")), say("corrected"));
    const { id } = await world.json("run", "--agent", "scout", "--task", "task");

    const both = await Promise.all([1, 2].map(() => world.json("retry", id, "--detach")));
    const [started] = both.filter(({ error }) => !error);
    assert.deepEqual(
      both.flatMap(({ error }) => error?.message ?? []),
      [`Run ${started.id}, a retry of it, has not ended. Wait for it, or stop it.`],
    );
    gate.open();
    await world.json("wait", started.id);

    await world.json("resume", id, "main", "do it my way", "--no-replay");
    await world.json("wait", id);
    assert.equal((await world.json("retry", id)).result, "corrected");
  });

  it("reads a mended template again, which is checked whole before it starts", async () => {
    const save = (files) => writeFiles(join(world.agentDirectory, "prompts"), files);
    save({
      "both.md": "---\nchain: one -> two\n---",
      "one.md": "look",
      "two.md": "---\nsubagent: reviwer\n---\nflaky",
    });
    world.model.on("flaky", { status: 400, error: "no" });
    assert.match((await world.json("run", "both")).error.message, /Did you mean "reviewer"/);

    save({ "two.md": "flaky" });
    const failed = await world.json("run", "both");
    save({ "two.md": "sound" });

    assert.equal((await world.json("retry", failed.id)).result, "did sound");
    assert.equal(world.model.requestsFor("look").length, 1);
  });

  it("gives a race its old winner", async () => {
    const gate = world.model.hold("slow");
    const id = await world.start(`
      const racers = ["slow", "quick"].map((key) => runs.run(key, { agent: "scout", task: key }));
      const { key } = await Promise.race(racers);
      await Promise.all(racers);
      return key;`);

    await world.untilChild(id, "quick", ({ state }) => state === "complete");
    assert.match((await world.json("retry", id)).error.message, /has not ended/);
    gate.open();
    await world.json("wait", id);

    const retried = await world.json("retry", id);
    assert.deepEqual([retried.result, reused(retried)], ["quick", ["slow", "quick"]]);
  });

  it("lets an uncommitted script have worktrees, tells a resumed child why its gate failed, and goes on from there", async () => {
    world.model.on("gated", say("done"), bash("touch mended"), say("mended"));
    const text =
      'return (await runs.run("a", { agent: "worker", task: "gated", worktree: true, gate: "ls mended" })).output;';
    writeFiles(world.root, { ".pi/workflows/new.js": text });
    const { id } = await world.json("run", "new");

    await world.cli("resume", id, "a");
    assert.equal((await world.json("wait", id)).result, "mended");
    assert.match(lastSaid(world.model.requests[1]), /did not pass its check.*ls mended.*No such file/s);

    writeFiles(world.root, { ".pi/workflows/new.js": "return 0;" });
    const { result, notices } = await world.json("retry", id);
    assert.deepEqual([result, world.model.requests.length], ["mended", 3]);
    assert.match(notices.join(), /For the edited one: pi-lanes retry \w+ \S+new\.js/);
  });
});
