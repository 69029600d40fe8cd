import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ask } from "../support/lead.js";
import { bash, Gate, handIn, lastSaid, say, write } from "../support/model.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("outcomes", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  const one = (...flags) => world.json("run", "--agent", "worker", "--task", "task", ...flags);
  const handoffOf = async (id) =>
    (await world.json("status", id)).children.find(({ handoff }) => handoff).handoff;
  const refusal = { status: 400, error: "no" };
  const blocked = handIn({ verdict: "blocked", findings: [] });

  it("asks once for the answer of a model that ends with only reasoning, and then fails it", async () => {
    world.model.on("task", { reasoning: "Hmm." }, say("the answer"), { reasoning: "Hmm." });
    assert.equal((await one()).result, "the answer");
    assert.match(lastSaid(world.model.requests[1]), /Write your answer/);

    const run = await one();
    assert.deepEqual([run.state, world.model.requests.length], ["failed", 4]);
    assert.match(run.error, /without an answer, even after a reminder/);
  });

  it("keeps a child's report when its last message only acknowledges a late steer, or a later question", async () => {
    const report = "The basket rounds twice, once in total() and once in format().";
    const gate = world.model.hold("task", say(report), say("Noted."), say("Because."));
    const { id } = await one("--detach");
    await gate.reached;
    await world.json("steer", id, "main", "thanks", "--mode", "follow_up");
    gate.open();
    assert.equal((await world.json("wait", id)).result, `${report}\n\nNoted.`);

    await world.json("resume", id, "main", "why?");
    assert.equal((await world.json("wait", id)).children[0].output, "Because.");
    assert.equal((await world.json("retry", id)).result, `${report}\n\nNoted.\n\nBecause.`);
  });

  it("marks the work of a child that failed as unfinished, and applies it only by name", async () => {
    world.model.on("task", bash("rm README.md"), refusal);
    const { stderr } = await world.cli("run", "--agent", "worker", "--task", "task", "--worktree");
    const [{ id }] = (await world.json("status")).runs;

    assert.match(stderr, /To review: .* # unfinished/);
    assert.doesNotMatch(stderr, /To apply/);
    assert.match((await world.cli("handoffs")).stdout, /unfinished/);
    assert.match((await world.json("apply", id)).error.message, /unfinished.*Name what you want/);
    assert.deepEqual((await world.json("apply", id, "main")).files, ["README.md"]);
  });

  it("keeps a blocking review through a question to the worker, and says so when the tree has changed since", async () => {
    world.model.on(
      "Add",
      write("a.txt", "a"),
      say("built"),
      say("Because."),
      write("a.txt", "b"),
      say("changed"),
    );
    world.model.on("Review", blocked);
    const { exitCode, stdout } = await world.cli("--json", "run", "build-and-review", "Add");
    const { id, state, result } = JSON.parse(stdout);
    assert.deepEqual([exitCode, state, result], [1, "failed", "1-add: blocked at review"]);

    for (const objection of ["blocked by 1-add.review", "changed since its review, which blocked it"]) {
      await world.json("resume", id, "1-add.build", "why?");
      await world.json("wait", id);
      assert.equal((await handoffOf(id)).objection, objection);
      assert.equal((await world.json("apply", id)).error.code, "handoff_marked");
    }
  });

  it("marks the handoff of a review-loop that ends blocked, and keeps its result", async () => {
    world.model.on("Add", write("a.txt", "a"), say("built"), write("a.txt", "b"), say("fixed"));
    world.model.on("Review", blocked);
    const run = await world.json("run", "review-loop", "--worktree", "--args", '{"task":"Add","rounds":2}');

    assert.deepEqual([run.state, run.errorCode, run.result.verdict], ["failed", "goal_missed", "blocked"]);
    assert.equal(run.children[0].handoff.objection, "blocked by review-2");
    assert.equal((await world.json("apply", run.id)).error.code, "handoff_marked");
  });

  it("fails build-and-review when every lane fails, and pays no reviewer for a worker that changed nothing", async () => {
    world.model.on("Break", refusal);
    const failed = await world.cli(
      "run",
      "build-and-review",
      "--args",
      '{"tasks":["Break one","Break two"]}',
    );
    assert.equal(failed.exitCode, 1);
    assert.doesNotMatch((await world.cli("status")).stdout, /✓|complete/);

    world.model.on("Ask", say("Which currency?"));
    const run = await world.json("run", "build-and-review", "Ask");
    assert.deepEqual(
      [run.state, run.result],
      ["failed", "1-ask: No changes. The worker said:\nWhich currency?"],
    );
    assert.deepEqual(world.model.requestsFor("Review"), []);
  });

  it("exits 1 from run and wait when every child failed or a lane is blocked, with what the script returned", async () => {
    world.model.on("bad", refusal);
    world.model.on("mend", say("fixed"));
    const all =
      'await runs.all(["a", "b"].map((key) => ({ key, agent: "scout", task: "bad" }))); return "mine";';
    const lanes =
      'const board = await runs.lanes(["bad", "good"].map((task) => ({ key: task, stages: [{ key: "s", agent: "scout", task }] })));';

    for (const script of [all, `${lanes} return "mine";`]) {
      const { id } = await world.run(script);
      const { exitCode, stdout } = await world.cli("wait", id);
      assert.deepEqual([exitCode, stdout], [1, "mine"]);
      assert.match(readFileSync(join(world.store, "runs", id, "result.md"), "utf8"), /\n\nmine\n$/);
    }

    world.model.on("bad", refusal, say("fixed"));
    const fixed = await world.run(
      `${lanes} await runs.run("fix", { resume: board[0].stages[0].runId, task: "again" });`,
    );
    assert.equal(fixed.state, "complete");
  });

  it("answers a question of an unattended run, and fails that run on any other pause", async () => {
    world.model.on("task", ask("Which currency?"), (request) => say(lastSaid(request)));
    assert.match((await one("--unattended")).result, /Decide yourself and say what you assumed/);

    const gate = new Gate();
    world.model.on("task", gate.before(bash("true")), ({ step }) => ({
      ...bash(`echo ${step}`),
      tokens: 500_000,
    }));
    const { id } = await one("--unattended", "--max-cost", "2", "--detach");
    await gate.reached;
    assert.match((await world.json("pause", id)).error.message, /unattended/);
    gate.open();

    const run = await world.json("wait", id);
    assert.deepEqual([run.state, run.errorCode], ["failed", "needs_user"]);
    assert.match(run.error, /reached its limit of \$2/);

    world.model.on("task", say("done"));
    await world.json("resume", id, "--max-cost", "10");
    assert.equal((await world.json("wait", id)).result, "done");
  });

  it("refuses an unattended run in an untrusted project, unless it is told to go without", async () => {
    writeFiles(world.root, { ".pi/settings.json": {} });

    assert.match((await one("--unattended")).error.message, /is not trusted.*--approve/);
    assert.deepEqual(world.model.requests, []);
    assert.equal((await one("--unattended", "--no-approve")).state, "complete");
  });
});
