import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Gate, say, write } from "../support/model.js";
import { eventually } from "../support/processes.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

/** Makes a function of `fs/promises` throw, as a bug would, for the paths that the file "bug" matches. */
const preload = `
const fs = require("node:fs");
for (const name of ["readFile", "rm"]) {
  const real = fs.promises[name];
  fs.promises[name] = async (path, ...rest) => {
    const bug = fs.readFileSync(__dirname + "/bug", "utf8");
    if (bug && new RegExp(bug).test(path)) throw new TypeError("x is not a function");
    return real(path, ...rest);
  };
}`;

describe("an internal error in a step of a run", () => {
  let world;
  eachInWorld(async (given) => {
    world = given;
    writeFiles(world.home, { "preload.cjs": preload, bug: "" });
    await world.serve({ env: { NODE_OPTIONS: `--require ${world.home}/preload.cjs` } });
  }, headless);

  const timesLogged = () =>
    readFileSync(join(world.store, "host.log"), "utf8").match(/internal error: TypeError.*\n +at /g).length;

  it("fails that run alone, ends its child, and keeps what was finished", async () => {
    const [broken, other] = [new Gate(), world.model.hold("other")];
    world.model.on("second", write("half.txt", "half"), broken.before(say("did second")));
    const id = await world.start(`
      await runs.run("first", { agent: "scout", task: "first" });
      return (await runs.run("broken", { agent: "worker", task: "second", worktree: true })).output;`);
    const bystander = await world.json("run", "--agent", "scout", "--task", "other", "--detach");
    await Promise.all([broken.reached, other.reached]);

    // The supervisor now fails at every look, also when it tries to stop the child.
    writeFiles(world.home, { bug: "broken-.*attempt-\\d.json" });
    await world.json("steer", id, "broken", "Wake up");
    const failed = await world.json("wait", id);
    assert.deepEqual([failed.state, failed.errorCode], ["failed", "internal"]);
    assert.match(failed.error, /x is not a function.*host\.log/);
    assert.equal(failed.children[1].handoff.state, "attention");
    assert.equal(readFileSync(join(failed.children[1].cwd, "half.txt"), "utf8"), "half");
    assert.equal(timesLogged(), 2);

    other.open();
    const { result, children } = await world.json("wait", bystander.id);
    assert.deepEqual([result, children[0].attempt], ["did other", 1]);

    writeFiles(world.home, { bug: "" });
    broken.open();
    assert.equal((await world.json("retry", id)).result, "did second");
    assert.equal(world.model.requestsFor("first").length, 1);
  });

  it("keeps the result of a run that had ended, says what is wrong, and is not tried for ever", async () => {
    writeFiles(world.home, { bug: "active-runs" });
    const { id } = await world.run("return 1;");

    await eventually("the error has been logged twice", () => timesLogged() === 2);
    const { state, result, notices } = await world.json("status", id);
    assert.deepEqual([state, result], ["complete", 1]);
    assert.match(notices.join(), /internal error: x is not a function/);
    assert.equal((await world.cli("stop", id)).exitCode, 0);
    assert.equal(timesLogged(), 2);

    // The next host takes the step up again.
    await world.killHost();
    await world.json("status");
    await eventually("the run is at rest", () => !existsSync(join(world.store, "runs", ".active-runs", id)));
  });
});
