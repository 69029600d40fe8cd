import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { bash, call, Gate, handIn, lastSaid, say } from "../support/model.js";
import { kill } from "../support/processes.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("a child's terms", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  /** Each child's task is its key. */
  const group = (children) =>
    `return runs.all(${JSON.stringify(Object.entries(children).map(([key, params]) => ({ key, agent: "worker", task: key, ...params })))});`;
  const outputSchema = {
    type: "object",
    required: ["files"],
    properties: { files: { $ref: "#/$defs/names" } },
    $defs: { names: { type: "array", minItems: 1, items: { type: "string" } } },
  };

  it("have it hand in a value that fits, with a bounded number of tries", async () => {
    writeFiles(world.agentDirectory, { "agents/bare.md": "---\ntools:\n---\nThink." });
    world.model.on("mends", handIn({ files: [] }), say("Done."), handIn({ files: ["a.js"] }));
    world.model.on("stubborn", handIn({ nothing: true }));
    world.model.on("mute", say("No."));

    const { result } = await world.run(
      group({
        mends: { agent: "bare", outputSchema, output: "found.json" },
        stubborn: { outputSchema },
        mute: { outputSchema },
      }),
    );
    const [mends, stubborn, mute] = result;

    assert.deepEqual(
      [mends.structuredOutput, JSON.parse(readFileSync(mends.outputReference))],
      [{ files: ["a.js"] }, { files: ["a.js"] }],
    );
    assert.deepEqual(world.model.requestsFor("mends")[0].tools, ["structured_output"]);
    assert.match(lastSaid(world.model.requestsFor("mends")[1]), /files/);
    assert.match(stubborn.error, /4 values that do not fit.*files/);
    assert.match(mute.error, /without calling structured_output/);
    assert.deepEqual(
      ["mends", "stubborn", "mute"].map((key) => world.model.requestsFor(key).length),
      [3, 4, 3],
    );
  });

  it("save a read-only child's output outside the checkout, and give skills, files to read and a thinking level", async () => {
    const skill = (name) => `---\nname: ${name}\ndescription: About ${name}\n---\nText.`;
    writeFiles(world.agentDirectory, {
      "skills/tidy/SKILL.md": skill("tidy"),
      "skills/other/SKILL.md": skill("other"),
      "AGENTS.md": "A global rule.",
    });
    world.configureModel({ models: [{ id: "stand-in" }, { id: "deep", reasoning: true }] });

    const run = await world.run(
      group({
        report: {
          agent: "reviewer",
          output: "reports/r.md",
          outputMode: "file-only",
          skill: "tidy, absent",
          reads: ["plan.md"],
          model: "deep:low",
          phase: "x",
        },
        plain: {
          agent: "delegate",
          task: "plain in {chain_dir}",
          lane: { version: 1, key: "plain", mode: "scout" },
        },
      }),
    );
    const [report, plain] = run.result;
    const [{ system, model }] = world.model.requestsFor("report");

    assert.equal(readFileSync(report.outputReference, "utf8"), "did report");
    assert.ok(
      report.output.includes(report.outputReference) && report.artifactPaths.includes(report.outputReference),
    );
    assert.equal(await world.git("status", "--porcelain"), "");
    assert.deepEqual(
      ["About tidy", "plan.md", "About other", "A global rule"].map((text) => system.includes(text)),
      [true, true, false, false],
    );
    assert.match(world.model.requestsFor("plain")[0].system, /A global rule.*About other/s);
    assert.match(readFileSync(run.children[0].sessionFile, "utf8"), /"thinkingLevel":"low"/);
    assert.deepEqual([model, plain.output, plain.lane.mode], ["deep", `did plain in ${world.root}`, "scout"]);
    assert.deepEqual(run.notices, [
      'The param "phase" has no effect here.',
      'pi has no skill "absent", so reviewer works without it.',
    ]);
  });

  it("nudge it at the soft tool budget and block past the hard one, also after a crash", async () => {
    const ls = call("ls", {});
    const script = `return (await runs.run("a", { agent: "worker", task: "look" })).output;`;
    const held = new Gate();
    world.model.on("look", ls, ls, held.before(ls), ls, bash("echo allowed"), say("done"));

    const id = await world.start(script, "--tool-budget", '{"soft":1,"hard":2}');
    await held.reached;
    await kill(world.warmProcesses("pool")[0].pid);

    assert.equal((await world.json("wait", id)).result, "done");
    const results = world.model.requests.at(-1).messages.filter(({ role }) => role === "tool");
    assert.deepEqual(
      results.map(({ text }) => /wrap up|Blocked|allowed/.exec(text)?.[0]),
      ["wrap up", undefined, "Blocked", "allowed"],
    );
  });

  it("end it at its deadline or its tool's, and a resume gives it time anew", async () => {
    world.model.on("slow", bash("sleep 600"));
    world.model.on("stuck", bash("touch half.txt; sleep 600"));
    const run = await world.run(
      group({
        slow: { timeoutMs: 1000 },
        stuck: { toolTimeoutMs: 2000, worktree: true },
        quick: { timeoutMs: 600_000 },
      }),
    );
    const [slow, stuck, quick] = run.result;

    assert.deepEqual(
      [slow.ok, slow.terminalOutcome, quick.ok],
      [false, { state: "partial", reason: "timeout" }, true],
    );
    assert.match(stuck.error, /call to bash timed out/);
    assert.match(readFileSync(stuck.handoff.patchPath, "utf8"), /half\.txt/);

    await world.json("resume", run.id, "slow");
    assert.equal((await world.json("wait", run.id)).children[0].attempt, 2);
  });

  it("start nothing once the usage budget is spent, and let the children at work finish", async () => {
    const slow = world.model.hold("slow");
    const script = `
      const child = (key) => runs.run(key, { agent: "scout", task: key });
      const slow = child("slow");
      await child("first");
      await child("refused");
      await slow;`;

    const id = await world.start(script, "--usage-budget", '{"tokens":{"soft":1,"hard":2}}');
    await world.untilChild(id, "refused", ({ state }) => state === "failed");
    slow.open();
    const run = await world.json("wait", id);

    assert.deepEqual(
      [run.state, run.terminalOutcome],
      ["failed", { state: "partial", reason: "budget_exhausted" }],
    );
    assert.deepEqual(
      run.children.map(({ output }) => output),
      ["did slow", "did first", undefined],
    );
    assert.deepEqual(world.model.requestsFor("refused"), []);
    assert.deepEqual(run.notices, [
      "The run has passed its soft budget of 1 tokens.",
      "The run has passed its budget of 2 tokens. Running children finish, and no other child starts.",
    ]);

    const receipt = JSON.parse(readFileSync(run.workflowReceiptPath));
    assert.deepEqual(
      [receipt.terminalOutcome, receipt.children[1].output],
      [run.terminalOutcome, "did first"],
    );
  });

  it("hold a run to 64 children and to 8 at once", async () => {
    const many = (length) =>
      `return runs.all(Array.from({ length: ${length} }, (_, n) => ({ key: "k" + n, agent: "scout", task: "wait" })));`;
    assert.match((await world.run(many(65))).error, /65 children, and the run's limit is 64/);

    world.model.hold("wait");
    const id = await world.start(many(64));
    await world.until(id, ({ children }) => children.filter(({ pid }) => pid).length === 8);
    const { children } = await world.json("stop", id);

    assert.deepEqual([children.length, children.filter(({ attempt }) => attempt > 0).length], [64, 8]);
  });
});
