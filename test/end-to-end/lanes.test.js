import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { bash, call, handIn, lastSaid, say, write } from "../support/model.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("lanes", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  const lanes = (lanes) =>
    `return runs.lanes(${JSON.stringify(Object.entries(lanes).map(([key, stages]) => ({ key, stages })))});`;
  const writer = { key: "writer", agent: "worker", task: "write", worktree: true };
  const filesIn = async (...address) =>
    [...(await world.cli("diff", ...address)).stdout.matchAll(/^\+\+\+ b\/(.*)/gm)].map(([, file]) => file);

  it("share one worktree and one handoff, continue a conversation, and send comments to the last author", async () => {
    world.model.on(
      "write",
      write("a.txt", "a"),
      say("wrote a"),
      write("b.txt", "b"),
      say("wrote b"),
      write("c.txt", "c"),
      say("wrote c"),
    );
    world.model.on("review", call("show_diff", {}), (request) =>
      handIn({ verdict: "ok", saw: lastSaid(request) }),
    );

    const run = await world.run(
      lanes({
        api: [
          writer,
          { key: "more", resume: "previous", task: "and b" },
          { key: "review", agent: "reviewer", task: "review", outputSchema: { type: "object" } },
          { key: "out", agent: "scout", task: "outside", worktree: false },
        ],
      }),
    );
    const [first, more, review, out] = run.children;

    assert.deepEqual([run.result[0].state, run.result[0].stages[2].verdict], ["complete", "ok"]);
    assert.equal(review.verdict, "ok");
    assert.match(review.structuredOutput.saw, /a\.txt\nb\.txt/);
    assert.deepEqual([more.cwd, review.cwd, out.cwd], [first.cwd, first.cwd, world.root]);
    assert.deepEqual([first.output, more.output, more.agent], ["wrote a", "wrote b", "worker"]);
    assert.ok(
      more.usage.tokens < first.usage.tokens * 1.5,
      "it is not charged for the conversation that it continues",
    );
    assert.deepEqual(
      (await world.json("handoffs")).map(({ key, files }) => [key, files]),
      [["api", ["a.txt", "b.txt"]]],
    );

    const comment = {
      id: "1",
      path: "b.txt",
      object: "0".repeat(40),
      side: "after",
      line: 1,
      endLine: 1,
      quote: "b",
      text: "And c.",
    };
    const host = await world.serve();
    const client = world.client();
    await client.call("handoff.comment", { run: run.id, key: "api", comment });
    await client.call("handoff.sendComments", { run: run.id, key: "api", env: world.env });
    assert.deepEqual(
      (await world.json("wait", run.id)).children.map(({ attempt }) => attempt),
      [1, 2, 1, 1],
    );
    host.kill();

    assert.equal((await world.cli("apply", run.id, "api")).exitCode, 0);
    assert.deepEqual([world.read("c.txt"), existsSync(first.cwd)], ["c", false]);
  });

  it("are checked whole before any stage starts", async () => {
    const late = (stage) =>
      lanes({
        a: [
          { key: "first", agent: "scout", task: "t" },
          { key: "late", task: "t", ...stage },
        ],
      });
    await world.git("rm", "README.md");

    assert.match(
      (await world.run(late({ agent: "worker", worktree: true }))).error.message,
      /README\.md has uncommitted changes/,
    );
    assert.match(
      (await world.run(late({ resume: "previous", outputSchema: { type: "thing" } }))).error,
      /is not a JSON Schema/,
    );
    assert.match(
      (await world.run(late({ agent: "worker" }), "--max-children", "1")).error,
      /2 children, and the run's limit is 1/,
    );
    const reporting = [
      { key: "first", agent: "scout", task: "a" },
      { key: "then", resume: "previous", task: "b", output: "r.md" },
    ];
    assert.match(
      (await world.run(lanes({ api: reporting, ui: reporting }))).error,
      /"api.then" has the same output/,
    );
    assert.deepEqual(world.model.requests, []);
  });

  it("are retried from the stage that failed, in the same worktree, and without regard to other lanes", async () => {
    world.model.on("write", write("a.txt", "a"), say("wrote"));
    world.model.on("check", { status: 401, error: "no" }, bash("ls a.txt"), (request) =>
      say(lastSaid(request)),
    );
    world.model.on("other", { status: 401, error: "no" }, say("fine"));
    const script = lanes({
      api: [
        writer,
        { key: "note", agent: "scout", task: "note" },
        { key: "check", agent: "worker", task: "check" },
      ],
      ui: [{ key: "other", agent: "scout", task: "other" }],
    });

    const first = await world.run(script);
    const second = await world.json("retry", first.id);
    const byKey = Object.fromEntries(second.children.map((child) => [child.key, child]));

    assert.deepEqual(
      second.children.filter(({ reusedFrom }) => reusedFrom).map(({ key }) => key),
      ["api.writer", "api.note"],
    );
    assert.deepEqual(
      [byKey["api.check"].output.trim(), byKey["api.check"].cwd],
      ["a.txt", first.children[0].cwd],
    );
    assert.equal((await world.json("handoffs")).length, 1);

    await world.cli("discard", second.id, "api");
    assert.equal(existsSync(first.children[0].cwd), false);
  });

  it("give an edited stage what the stage before left, and not its own earlier work", async () => {
    const script = (task) => lanes({ api: [writer, { key: "more", resume: "previous", task }] });
    world.model.on(
      "write",
      write("a.txt", "a"),
      say("wrote"),
      write("old.txt", "x"),
      say("old"),
      write("new.txt", "y"),
      say("new"),
    );

    const first = await world.run(script("the old way"));
    const second = await world.json("retry", first.id, world.script(script("the new way")));
    const told = world.model.requests
      .at(-1)
      .messages.map(({ text }) => text)
      .join("\n");

    assert.deepEqual(
      [await filesIn(first.id, "api"), await filesIn(second.id, "api")],
      [
        ["a.txt", "old.txt"],
        ["a.txt", "new.txt"],
      ],
    );
    assert.match(told, /wrote\nYour working folder is now .*the new way/s);
    assert.doesNotMatch(told, /old way/);
    assert.deepEqual((await world.json("apply", second.id)).files, ["a.txt", "new.txt"]);
  });

  it("hand back nothing of a stage that the retried script has lost, and all of it once it is back", async () => {
    world.model.on("write", write("a.txt", "a"), say("wrote"));
    world.model.on(
      "polish",
      bash(
        "echo bad > a.txt; echo b > b.txt; echo .env > .gitignore; touch .env; git add b.txt; git commit -m b",
      ),
      say("done"),
    );
    const whole = lanes({ api: [writer, { key: "polish", agent: "worker", task: "polish" }] });
    const first = await world.run(whole);
    const retry = (script) => world.json("retry", first.id, world.script(script));

    const shorter = await retry(lanes({ api: [writer] }));
    assert.deepEqual(await filesIn(shorter.id, "api"), ["a.txt"]);
    assert.match(readFileSync(/are in (.*)/.exec(shorter.notices[0])[1], "utf8"), /\+bad/);

    await world.json("apply", (await retry(whole)).id);
    assert.deepEqual([world.read("a.txt"), world.read("b.txt")], ["bad\n", "b\n"]);

    await world.json("apply", (await retry(lanes({ api: [writer] }))).id);
    assert.deepEqual([world.read("a.txt"), existsSync(join(world.root, "b.txt"))], ["a", false]);
    assert.equal(world.model.requests.length, 4);
  });

  it("keep a deleted stage's work, and say so, once the person has edited it", async () => {
    world.model.on("write", write("a.txt", "a"), say("wrote"));
    world.model.on("polish", write("b.txt", "b"), say("done"));
    const first = await world.run(
      lanes({ api: [writer, { key: "polish", agent: "worker", task: "polish" }] }),
    );
    writeFiles(first.children[0].cwd, { "b.txt": "mine" });

    const { id, notices } = await world.json("retry", first.id, world.script(lanes({ api: [writer] })));
    assert.match(notices.join(), /still holds the work of "api.polish".*edited since/);
    assert.match((await world.cli("diff", id, "api")).stdout, /\+mine/);
  });

  it("let a later run continue a child in its worktree, with its tools", async () => {
    world.model.on("write", write("a.txt", "a"), say("wrote"), write("b.txt", "b"), say("again"));
    const first = await world.run(
      `await state.set("id", (await runs.run("w", { agent: "worker", task: "write", worktree: true })).runId);`,
    );
    const second = await world.run(
      `return (await runs.run("on", { resume: await state.get("id"), task: "go on", model: "x" })).output;`,
      "--mission-id",
      first.missionId,
    );

    assert.deepEqual([second.result, second.children[0].cwd], ["again", first.children[0].cwd]);
    assert.deepEqual(second.notices, ['The param "model" has no effect on a resumed child.']);
    assert.deepEqual(world.model.requests.at(-1).tools, world.model.requests[0].tools);
    assert.deepEqual(await filesIn(second.id, "on"), ["a.txt", "b.txt"]);

    const { status, runs, usage } = await world.json("missions", first.missionId.slice(0, 6));
    assert.deepEqual(
      [status, runs, usage.tokens],
      ["completed", [first.id, second.id], first.usage.tokens + second.usage.tokens],
    );
  });
});
