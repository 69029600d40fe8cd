import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { bash, say } from "../support/model.js";
import { eventually, isAlive } from "../support/processes.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

const writers = (...keys) =>
  `await runs.all(${JSON.stringify(keys)}.map((key) => ({ key, agent: "worker", task: key, worktree: true })));`;

describe("handoffs from the command line", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  const states = async (id) => (await world.json("status", id)).children.map(({ handoff }) => handoff.state);

  it("go through a train, a conflict that the child resolves, and an undo", async () => {
    world.model.on("one", bash("echo one > shared.txt"), say("done"));
    world.model.on(
      "two",
      bash("echo two > shared.txt"),
      say("done"),
      bash("grep -v '^[<=>]' shared.txt > both; mv both shared.txt"),
      say("resolved"),
    );
    world.model.on("bad", bash("echo 'syntax error(' > src/basket.js"), say("done"));
    const { id } = await world.run(writers("one", "two", "bad"));
    assert.match((await world.cli("handoffs")).stdout, /one {2}1 file \+1 −0 · overlaps in shared\.txt/);

    const refused = await world.cli("apply", id);
    assert.deepEqual([refused.exitCode, await world.git("status", "--porcelain")], [1, ""]);
    assert.match(refused.stderr, /Nothing was applied: two conflicts .* in shared\.txt.*pi-lanes resolve/s);

    const train = await world.cli("apply", id, "--check", "node --test");
    assert.equal(train.exitCode, 1);
    assert.match(
      train.stderr,
      /\[1\/3\] one: passed.*\[3\/3\] bad: the check exited with status 1\. Output: /s,
    );
    assert.match(train.stdout, /^Applied one: 1 file changed in .*basket \(main\)/);

    await world.cli("resolve", id, "two");
    await world.cli("wait", id);
    assert.equal((await world.cli("apply", id, "two")).exitCode, 0);
    assert.equal(world.read("shared.txt"), "one\ntwo\n");

    await world.cli("discard", id);
    assert.deepEqual(await states(id), ["applied", "applied", "discarded"]);
    assert.equal((await world.git("worktree", "list")).split("\n").length, 1);
    await eventually("the manifest follows", () => {
      const { handoffs } = JSON.parse(readFileSync(join(world.store, "runs", id, "handoffs", `${id}.json`)));
      return handoffs.map(({ state }) => state).join() === "applied,applied,discarded";
    });

    for (const command of [["undo"], ["undo"], ["bring-back", id]])
      assert.equal((await world.cli(...command)).exitCode, 0);
    assert.deepEqual(
      [await world.git("status", "--porcelain"), await states(id)],
      ["", ["ready", "ready", "ready"]],
    );
  });

  for (const [action, said, state] of [
    ["resume", /Applied/, "applied"],
    ["cancel", /is no longer waiting/, "ready"],
  ]) {
    it(`wait in a train that was interrupted a day ago, until "train ${action}"`, async () => {
      world.model.on("one", bash("echo one > one.txt"), say("done"));
      const { id } = await world.run(writers("one"));
      const check = "touch ~/checking; until [ -e ~/go ]; do sleep 0.05; done";
      const first = world.cli("apply", id, "--check", check);
      await eventually("the check runs", () => existsSync(join(world.home, "checking")));
      await world.killEverything();
      await first;
      await world.editJournal(
        `UPDATE applies SET record = json_set(record, '$.updatedAt', ${Date.now() - 25 * 60 * 60 * 1000})`,
      );
      writeFiles(world.home, { go: "" });

      const advice = new RegExp(`"pi-lanes (train ${action} \\w+)"`);
      const { stdout } = await world.cli("status");
      assert.match(stdout, advice);
      assert.deepEqual(await states(id), ["ready"]);

      const result = await world.cli(...advice.exec(stdout)[1].split(" "));
      assert.equal(result.exitCode, 0, result.stderr);
      assert.match(result.stdout, said);
      assert.deepEqual(
        [await states(id), existsSync(join(world.root, "one.txt"))],
        [[state], state === "applied"],
      );
      assert.doesNotMatch((await world.cli("status")).stdout, advice);
      assert.doesNotMatch(await world.git("worktree", "list"), /train/);
    });
  }

  it("come from a worktree where the tests run, in the subfolder that the run was started in", async () => {
    await world.commit({ ".gitignore": ".env\nnode_modules/\n" });
    writeFiles(world.root, { ".env": "KEY=1\n" });
    world.configure({
      lanes: {
        worktree: { copy: [".env"], setup: 'mkdir node_modules; echo "$FLAVOUR" > node_modules/dep' },
      },
    });
    world.model.on("task", bash("cat ../.env ../node_modules/dep > seen.txt"), say("done"));

    const flags = ["--agent", "worker", "--task", "task", "--worktree"];
    const { id } = await world.json("-C", "src", "run", ...flags, { env: { FLAVOUR: "mint" } });
    assert.deepEqual((await world.json("apply", id)).files, ["src/seen.txt"]);
    assert.deepEqual(
      [world.read("src/seen.txt"), existsSync(join(world.root, "node_modules"))],
      ["KEY=1\nmint\n", false],
    );
  });

  it("leave nothing behind when the run is stopped during set-up", async () => {
    world.configure({ lanes: { worktree: { setup: "trap '' TERM; echo $$; sleep 600" } } });
    const id = await world.start(writers("a"));
    const { handoff } = await world.untilChild(id, "a", (child) => child.handoff.setupLogPath);
    const pid = await eventually(
      "set-up runs",
      () => existsSync(handoff.setupLogPath) && Number(readFileSync(handoff.setupLogPath)),
    );

    assert.equal((await world.json("stop", id)).state, "stopped");
    assert.deepEqual([isAlive(pid), world.model.requests], [false, []]);
    await world.assertNoTrace();
  });

  it("are paid for again by a retry once discarded, and are dropped after their retention", async () => {
    world.model.on("a", bash("echo 1 > a.txt"), say("done"));
    const { id } = await world.run(writers("a"));
    await world.cli("discard", id, "a");
    assert.equal((await world.json("retry", id)).children[0].reusedFrom, undefined);

    world.configure({ lanes: { retentionDays: 0 } });
    assert.equal((await world.json("clean")).expired, 2);
    assert.match((await world.cli("bring-back", id, "a")).stderr, /retentionDays/);
    await world.assertNoTrace();
  });
});
