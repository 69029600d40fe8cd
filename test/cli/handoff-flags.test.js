import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { bash, say, write } from "../support/model.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("the flags of handoffs", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  const build = (...flags) =>
    world.json("run", "--agent", "worker", "--task", "build", "--worktree", ...flags);

  it("name a revision, keep the child's commits, and force or skip an undo", async () => {
    world.model.on(
      "build",
      bash("echo a > a.txt; git add .; git commit -m Own"),
      say("built"),
      write("b.txt", "b"),
      say("more"),
    );
    const { id } = await build();
    await world.json("resume", id, "main", "Add more.");
    await world.json("wait", id);

    assert.doesNotMatch((await world.cli("diff", id, "main", "--revision", "1")).stdout, /b\.txt/);
    await world.json("branch", id, "main", "first", "--revision", "1", "--keep-commits");
    assert.equal(await world.git("log", "--format=%s", "main..first"), "Own");

    assert.deepEqual((await world.json("apply", id, "main", "--revision", "1")).files, ["a.txt"]);
    assert.deepEqual((await world.json("apply", id)).files, ["b.txt"]);
    assert.equal((await world.json("apply", id)).error.code, "already_applied");
    await world.commit({});
    assert.match((await world.json("undo")).error.message, /committed b\.txt.*--force.*--skip/);

    await world.json("undo", "--skip");
    await world.json("undo", "--force");
    assert.deepEqual(
      ["a.txt", "b.txt"].map((name) => existsSync(join(world.root, name))),
      [false, true],
    );
    assert.equal((await world.json("train", "resume", "0123456789ab")).error.code, "not_found");
  });

  it("give git the environment of the run or the command, and not the host's", async () => {
    const setting = {
      GIT_CONFIG_COUNT: "1",
      GIT_CONFIG_KEY_0: "filter.lock.smudge",
      GIT_CONFIG_VALUE_0: "cat",
    };
    await world.commit({ ".gitattributes": "*.dat filter=lock\n", "a.dat": "a" });
    writeFiles(world.root, {
      ".git/config": `${world.read(".git/config")}[filter "lock"]\nclean = cat\nsmudge = false\nrequired\n`,
    });
    world.model.on("build", write("b.dat", "b"), say("built"));
    const serve = await world.serve();

    const { id, state } = await build({ env: setting });
    assert.equal(state, "complete");
    assert.equal((await world.json("apply", id)).error.code, "git_failed");
    assert.deepEqual((await world.json("apply", id, { env: setting })).files, ["b.dat"]);
    serve.kill();
  });
});
