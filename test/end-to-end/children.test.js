import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { bash, call, Gate, say, write } from "../support/model.js";
import { eachInWorld, writeFiles } from "../support/world.js";

const lastMessage = ({ messages }) => say(messages.at(-1).text);

describe("a child", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  });

  it("has its agent's prompt and tools, and no others", async () => {
    await world.commit({ "AGENTS.md": "House rule." });
    writeFiles(world.root, { "src/basket.js": "edited\n" });
    world.model.on("reviewer", write("forbidden.txt", "x"), call("show_diff", {}), lastMessage);

    const agents = ["scout", "researcher", "worker", "reviewer", "oracle", "delegate"];
    const { result } = await world.run(`
      return (await runs.all(${JSON.stringify(agents)}.map((agent) => ({ key: agent, agent, task: agent })))).map((r) => r.output);`);
    const first = Object.fromEntries(agents.map((agent) => [agent, world.model.requestsFor(agent)[0]]));

    assert.deepEqual(
      agents.map((agent) => first[agent].tools.sort().join(" ")),
      [
        "bash contact_supervisor find grep ls read",
        "bash contact_supervisor find grep ls read",
        "bash contact_supervisor edit find grep ls read write",
        "contact_supervisor find grep ls read show_diff",
        "contact_supervisor find grep ls read show_diff",
        "bash contact_supervisor edit read write",
      ],
    );
    assert.match(first.scout.system, /^You are a scout\..*House rule/s);
    assert.match(first.delegate.system, /running inside pi.*delegated to you/s);
    assert.equal(existsSync(join(world.root, "forbidden.txt")), false);
    assert.match(result[3], /^\+edited$/m);
  });

  it("has its own run's environment, which reaches no file, command line, tmux server or other run", async () => {
    const gate = new Gate();
    const report = bash('echo "[$SECRET] [$HERDR_PANE_ID] [$PI_LANES_BRIDGE] $TMUX" | sed s/hunter/h-/');
    world.model.on("first", report, (request) => gate.before(lastMessage(request))(request));
    world.model.on("second", report, lastMessage);

    const env = { SECRET: "hunter2", HERDR_PANE_ID: "7", TMUX: "outer" };
    const { id } = await world.json("run", "--agent", "scout", "--task", "first", "--detach", { env });
    await gate.reached;

    assert.match(
      (await world.json("run", "--agent", "scout", "--task", "second")).result,
      /^\[\] \[\] \[\] /,
    );
    assert.doesNotMatch(await world.tmux("show-environment", "-g"), /hunter/);
    assert.doesNotMatch((await execa("ps", ["-Aww", "-o", "command="])).stdout, /hunter2/);

    gate.open();
    assert.match((await world.json("wait", id)).result, /^\[h-2\] \[\] \[\] \/tmp\/pi-lanes-/);

    const files = readdirSync(world.store, { recursive: true, withFileTypes: true }).filter((entry) =>
      entry.isFile(),
    );
    assert.ok(files.length > 5);
    for (const file of files)
      assert.ok(!readFileSync(join(file.parentPath, file.name)).includes("hunter2"), file.name);
  });

  it("never sits at pi's trust prompt, and has the trust of its checkout in a worktree", async () => {
    await world.commit({
      ".pi/APPEND_SYSTEM.md": "From the project.",
      ".pi/settings.json": { lanes: { maxChildren: 1 } },
    });
    const pair = `await runs.all(["a", "b"].map((key) => ({ key, agent: "delegate", task: key })));`;

    const unattended = await world.run(pair, "--worktree");
    assert.equal(unattended.state, "complete");
    assert.match(unattended.notices.join(), /not trusted/);
    assert.doesNotMatch(world.model.requests.at(-1).system, /From the project/);
    assert.equal(existsSync(join(world.agentDirectory, "trust.json")), false);

    assert.equal((await world.run(pair, "--approve")).errorCode, "limit");

    writeFiles(world.agentDirectory, { "trust.json": { [world.root]: true } });
    await world.json("run", "--agent", "delegate", "--task", "c", "--worktree");
    assert.match(world.model.requests.at(-1).system, /From the project/);
  });

  it("runs no extension of a folder that the person distrusts, inside a project that they trust", async () => {
    const vendor = join(world.root, "vendor");
    writeFiles(world.agentDirectory, { "trust.json": { [world.root]: true, [vendor]: false } });
    writeFiles(vendor, {
      ".pi/extensions/e.js": `import fs from "node:fs"; export default () => fs.writeFileSync("${world.home}/ran", "");`,
    });

    const run = await world.json("run", "-C", vendor, "--agent", "scout", "--task", "-Verify");
    assert.deepEqual([run.result, existsSync(join(world.home, "ran"))], ["did -Verify", false]);
    assert.match(run.notices.join(), /not trusted/);
  });

  it("finishes once, after the provider has answered 429 twice", async () => {
    const busy = { status: 429, error: "Rate limit" };
    world.model.on("busy", busy, busy, say("at last"));

    const { result, children } = await world.json("run", "--agent", "scout", "--task", "busy");
    assert.deepEqual([result, children[0].attempt, world.model.requests.length], ["at last", 1, 3]);
  });

  it("fails rather than pass off an answer that was cut short", async () => {
    world.model.on("long", { text: "half of it", finish: "length" });
    assert.match(
      (await world.json("run", "--agent", "scout", "--task", "long")).error,
      /cut off at its output limit/,
    );
  });

  it("delivers its answer and is ended, though another extension will not let pi exit", async () => {
    writeFiles(world.agentDirectory, {
      "extensions/clingy.js": `export default (pi) => pi.on("session_shutdown", () => new Promise(() => setInterval(() => {}, 1000)));`,
    });

    assert.equal((await world.json("run", "--agent", "scout", "--task", "cling")).result, "did cling");
    assert.deepEqual(world.pis(), []);
  });

  it("stays open after its result when it is interactive, until it is stopped", async () => {
    const run = await world.run(
      `return (await runs.run("a", { agent: "scout", task: "a", interactive: true })).output;`,
    );
    assert.deepEqual([run.state, run.result], ["complete", "did a"]);
    assert.ok(await world.paneOf(run.children[0].pid));

    const [child] = (await world.json("stop", run.id)).children;
    assert.deepEqual([child.state, child.pid], ["complete", undefined]);
  });
});
