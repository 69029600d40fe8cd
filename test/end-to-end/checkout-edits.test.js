import assert from "node:assert/strict";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { bash, lastSaid, say, write } from "../support/model.js";
import { eventually } from "../support/processes.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("working in the checkout during a run", () => {
  let world;
  eachInWorld((given) => {
    world = given;
    world.model.on("list", (request) => (request.step === 0 ? bash("ls *.txt") : say(lastSaid(request))));
  }, headless);

  const workerAfter = (agent) => `
    await runs.run("first", { agent: "${agent}", task: "look" });
    const workers = await runs.all(["a"].map((key) => ({ key, agent: "worker", task: "list", worktree: true })));
    return workers[0].output;`;

  /** Runs the script, and has the user act while its first child waits for the model. */
  async function meanwhile(script, act, ...flags) {
    const gate = world.model.hold("look");
    const id = await world.start(script, ...flags);
    await gate.reached;
    await act();
    gate.open();
    return world.json("wait", id);
  }

  it("refuses a dirty checkout before anything is paid for, unless the run says where to start", async () => {
    await world.commit({ "old.txt": "" });
    writeFiles(world.root, { "mine.txt": "" });
    const { error } = await world.run(workerAfter("scout"));
    assert.deepEqual([error.code, world.model.requests.length], ["dirty_checkout", 0]);
    assert.match(error.message, /mine\.txt.*--snapshot.*--base-ref HEAD/);

    assert.match((await world.run(workerAfter("scout"), "--snapshot")).result, /^mine\.txt\nold\.txt/);
    assert.match((await world.run(workerAfter("scout"), "--base-ref", "HEAD")).result, /^old\.txt/);
    world.configure({ lanes: { worktree: { baseRef: "main" } } });
    assert.match((await world.run(workerAfter("scout"))).result, /^old\.txt/);
  });

  it("leaves a later edit out and says so, unless a child could have made it", async () => {
    await world.commit({ "old.txt": "" });
    const save = () => writeFiles(world.root, { "mine.txt": "" });
    const run = await meanwhile(workerAfter("scout"), save);
    assert.match(run.result, /^old\.txt/);
    assert.match(run.notices.join(), /without your uncommitted changes to mine\.txt/);

    rmSync(join(world.root, "mine.txt"));
    assert.equal((await meanwhile(workerAfter("worker"), save)).errorCode, "dirty_checkout");
  });

  it("builds on the branch that the run started on", async () => {
    const run = await meanwhile(workerAfter("scout"), async () => {
      await world.commit({ "newer.txt": "" });
      await world.git("switch", "-c", "other");
      await world.commit({ "elsewhere.txt": "" });
    });
    assert.equal(run.result.trim(), "newer.txt");
  });

  it("keeps the snapshot of a queued child through git gc", async () => {
    writeFiles(world.root, { "mine.txt": "" });
    const script = `return (await runs.all([
      { key: "first", agent: "scout", task: "look" },
      { key: "a", agent: "worker", task: "list", worktree: true } ]))[1].output;`;
    const run = await meanwhile(
      script,
      () => world.git("gc", "--prune=now"),
      "--snapshot",
      "--concurrency",
      "1",
    );
    assert.equal(run.result.trim(), "mine.txt");
  });

  it("puts away the handoff that a retry replaces, and brings it back for a retry that reuses it", async () => {
    world.model.on("build", ({ step, task }) => (step === 0 ? write("a.txt", task) : say("built")));
    const build = (task) => `await runs.run("a", { agent: "worker", task: "${task}", worktree: true });`;
    const first = await world.run(build("build one"));
    writeFiles(world.home, { "edited.js": build("build two") });
    const second = await world.json("retry", first.id, join(world.home, "edited.js"));

    const listed = async () => (await world.json("handoffs")).map(({ run, overlaps }) => [run, overlaps]);
    assert.deepEqual(await listed(), [[second.id, []]]);
    assert.equal((await world.json("status", first.id)).children[0].handoff.state, "superseded");
    await eventually("its worktree is gone", () => !existsSync(first.children[0].handoff.worktreePath));

    await world.json("retry", first.id);
    assert.deepEqual([await listed(), world.model.requests.length], [[[first.id, []]], 4]);
    assert.deepEqual((await world.json("bring-back", second.id)).broughtBack, ["a"]);
  });

  it("lists the other handoffs when git has lost the objects of one", async () => {
    world.model.on("build", ({ step, task }) => (step === 0 ? write(task, task) : say("built")));
    const { children } = await world.run(
      'await runs.all(["a", "b"].map((key) => ({ key, agent: "worker", task: "build-" + key, worktree: true })));',
    );
    const tree = await world.git("rev-parse", `refs/${children[0].handoff.branch}/1^{tree}`);
    rmSync(join(world.root, ".git", "objects", tree.slice(0, 2), tree.slice(2)));

    const [a, b] = await world.json("handoffs");
    assert.deepEqual([a.state, b.state, b.files], ["attention", "ready", ["build-b"]]);
  });
});
