import assert from "node:assert/strict";
import { handIn, lastSaid, say, write } from "../support/model.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("the packaged workflow", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  const run = (name, args, ...flags) => world.json("run", name, "--args", JSON.stringify(args), ...flags);
  const finding = (priority) => ({ priority, where: "a.js:1", problem: `a ${priority}`, fix: "mend it" });
  const review = (...priorities) =>
    handIn({
      verdict: priorities.some((each) => each < "P2") ? "blocked" : "ok",
      findings: priorities.map(finding),
    });

  it("review takes its task as words, and parallel a list of children", async () => {
    writeFiles(world.agentDirectory, { "prompts/review.md": "Mine" });
    const reviewed = await world.json("run", "review", "the", "basket");
    assert.equal(reviewed.result, "did the basket");
    assert.match(reviewed.notices.join(), /always the packaged workflow.*prompts\/review\.md/);
    assert.match((await run("review", {})).error, /args\.task/);

    const { result } = await run("parallel", { tasks: ["a", "b"].map((task) => ({ agent: "scout", task })) });
    assert.deepEqual(
      result.map(({ output }) => output),
      ["did a", "did b"],
    );
  });

  it("parallel-review ranks the findings, and fixes the serious ones", async () => {
    world.model.on("Review this", review("P2"), review("P0"), review());
    const { result } = await world.json("run", "parallel-review", "autofix");

    assert.deepEqual(
      [result.verdict, result.findings.map(({ priority }) => priority)],
      ["blocked", ["P0", "P2"]],
    );
    assert.deepEqual(result.fixed.match(/a P\d/g), ["a P0"]);
  });

  it("parallel-cleanup changes nothing unless it is asked to", async () => {
    world.model.on("Find what", review("P2"), review());
    const first = await run("parallel-cleanup", {});
    const second = await world.json("retry", first.id, "--args", '{"autofix":true}');

    assert.deepEqual([first.result.findings.length, first.result.fixed], [1, undefined]);
    assert.match(second.result.fixed, /Make these clean-ups.*a P2/s);
    assert.equal(world.model.requests.length, 3);
  });

  it("review-loop goes round until the review is clean, in one worktree", async () => {
    world.model.on("build", write("a.txt", "wrong"), say("built"), write("a.txt", "right"), say("mended"));
    world.model.on("Review the patch", review("P1"), review());
    const { id, result } = await run("review-loop", { task: "build" }, "--worktree");

    assert.deepEqual(result, { verdict: "ok", rounds: 2, findings: [], summary: "mended" });
    assert.match(lastSaid(world.model.requestsFor("build")[2]), /a P1/);
    assert.match((await world.cli("diff", id, "work")).stdout, /\+right/);

    const capped = await world.json("retry", id, "--args", '{"task":"build","rounds":1}');
    assert.deepEqual(
      [capped.result.verdict, capped.children.every(({ reusedFrom }) => reusedFrom)],
      ["blocked", true],
    );
  });

  it("parallel-research weighs three reports, and names one that is missing", async () => {
    world.model.on("Find the options", { status: 401, error: "no key" });
    const { result } = await run("parallel-research", { task: "which queue?" });

    assert.match(result, /## evidence\n\ndid Find.*## code\n\ndid Find.*## trade-offs\n\nMissing: /s);
  });

  it("best-of-n has a judge pick among the patches", async () => {
    world.model.on("build", ({ step }) => (step === 0 ? write("a.txt", "a") : say("built")));
    world.model.on(
      "Each of these",
      handIn({ winner: "try-3", reason: "none such" }),
      handIn({ winner: "try-2", reason: "neater" }),
    );
    const { id, result } = await run("best-of-n", { task: "build", n: 2 });

    assert.deepEqual(result, { winner: "try-2", reason: "neater" });
    assert.equal((await world.cli("apply", id, result.winner)).exitCode, 0);
  });

  it("build-and-review gives the findings, and work that it blocks is applied only by name", async () => {
    for (const name of ["good", "bad"]) world.model.on(name, write(`${name}.txt`, name), say("built"));
    world.model.on("Review the changes", ({ task }) =>
      handIn(
        task.endsWith("bad")
          ? { verdict: "blocked", findings: ["It leaks"] }
          : { verdict: "ok", findings: [] },
      ),
    );
    const { stdout, stderr } = await world.cli(
      "run",
      "build-and-review",
      "--args",
      '{"tasks":["good","bad"]}',
    );
    assert.equal(stdout, "1-good: built, and passed its review\n2-bad: blocked at review\n- It leaks");

    const [, id] = /To apply: {2}pi-lanes apply (\w+) 1-good$/m.exec(stderr);
    assert.match((await world.cli("handoffs")).stdout, /2-bad .* blocked by 2-bad\.review/);
    assert.match((await world.json("apply", id)).error.message, /was rejected .*pi-lanes apply \w+ 1-good$/);
    assert.deepEqual((await world.json("apply", id, "2-bad")).files, ["bad.txt"]);
  });

  it("is listed beside templates and agents, and a template runs by name or path", async () => {
    writeFiles(world.agentDirectory, {
      "prompts/greet.md": "---\nsubagent: scout\n---\nGreet $2 $1",
      "agents/broken.md": "---\ntools: [\n---",
    });

    const named = await world.json("run", "greet", "b c", "a", "--subagent", "oracle");
    assert.deepEqual([named.result, named.children[0].agent], ["did Greet a b c", "oracle"]);
    assert.equal(
      (await world.json("run", `${world.agentDirectory}/prompts/greet.md`, "x", "y", "--no-mission"))
        .missionId,
      undefined,
    );
    assert.match((await world.json("run", "gret")).error.message, /Did you mean "greet"/);

    const { agents, problems } = await world.json("agents");
    assert.deepEqual(
      [agents.find(({ name }) => name === "scout").source, problems.map(({ file }) => file)],
      ["packaged", [`${world.agentDirectory}/agents/broken.md`]],
    );
    assert.match((await world.cli("workflows")).stdout, /best-of-n +packaged .*greet +template +Greet/s);
  });
});
