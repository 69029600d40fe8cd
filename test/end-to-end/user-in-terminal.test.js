import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { bash, say, write } from "../support/model.js";
import { eventually, isAlive } from "../support/processes.js";
import { eachInWorld, writeFiles } from "../support/world.js";

describe("a person in a child's terminal", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  });

  const echo = ({ messages }) => say(`heard ${messages.at(-1).text}`);

  /** Starts a child, and gives the means to type at it once it is asking its model. */
  async function lookIn(gate, ...flags) {
    const { id } = await world.json("run", "--agent", "worker", "--task", "task", "--detach", ...flags);
    await gate.reached;
    const { pid } = await world.untilChild(id, "main", (child) => child.pid);
    const pane = await world.paneOf(pid);

    const type = (...keys) => world.tmux("send-keys", "-t", pane, ...keys);
    const sees = (text) =>
      eventually(`pi shows ${text}`, async () =>
        (await world.tmux("capture-pane", "-p", "-t", pane)).includes(text),
      );
    const until = (state) => world.untilChild(id, "main", (child) => child.state === state);
    return { id, pid, pane, type, sees, until };
  }

  it("takes over with Esc, and their next finished turn is the result, also after /reload", async () => {
    const { id, type, sees, until } = await lookIn(world.model.hold("task", say("never"), echo));
    await type("Escape");
    await until("paused");
    await type("/reload", "Enter");
    await sees("Reloaded");

    await type("my own way", "Enter");
    const { result, children } = await world.json("wait", id);
    assert.deepEqual([result, children[0].attempt], ["heard my own way", 1]);
  });

  it("is not overruled by a crash after their Esc", async () => {
    const { id, type, until } = await lookIn(world.model.hold("task", say("never"), echo));
    await type("Escape");
    await until("paused");

    await world.killEverything();
    await world.json("status");
    const child = await world.untilChild(id, "main", ({ pid }) => !pid);
    assert.deepEqual([child.state, child.restores, world.model.requests.length], ["paused", [], 1]);

    await world.json("resume", id, "main", "go on");
    assert.equal((await world.json("wait", id)).result, "heard go on");
  });

  it("stops it by closing the terminal, and one resume continues it in its worktree", async () => {
    const gate = world.model.hold("task", say("never"), write("late.txt", "x"), say("finished"));
    const { id, pane } = await lookIn(gate, "--worktree");
    await world.tmux("kill-pane", "-t", pane);

    const stopped = await world.json("wait", id);
    assert.deepEqual(
      [stopped.state, stopped.children[0].state, stopped.children[0].restores],
      ["failed", "stopped", []],
    );
    await world.assertNoTrace();

    await world.json("resume", id, "main");
    const { state, children } = await world.json("wait", id);
    assert.deepEqual([state, children[0].output, children[0].attempt], ["complete", "finished", 2]);
    assert.match((await world.cli("diff", id, "main")).stdout, /late\.txt/);
    assert.equal(await world.git("status", "--porcelain"), "");

    const requests = world.model.requests.length;
    assert.deepEqual(
      [(await world.json("retry", id)).result, world.model.requests.length],
      ["finished", requests],
    );
  });

  it("takes over with Esc while pi waits to try a request again", async () => {
    world.configure({ retry: { baseDelayMs: 60_000 } });
    const gate = world.model.hold("task", { status: 429, error: "Rate limit" }, echo);
    const { id, type, sees, until } = await lookIn(gate);
    gate.open();
    await sees("Retrying");
    await type("Escape");
    await until("paused");

    await world.json("resume", id, "main", "now");
    assert.equal((await world.json("wait", id)).result, "heard now");
  });

  it("is called when an extension opens a dialog there", async () => {
    writeFiles(world.agentDirectory, {
      "extensions/guard.js": `export default (pi) => pi.on("tool_call", async (_, { ui }) => { await ui.confirm("Allow bash?", ""); });`,
    });
    const gate = world.model.hold("task", bash("true"), say("allowed"));
    const { id, type, sees, until } = await lookIn(gate);
    gate.open();

    assert.match((await until("paused")).pause.message, /asks you: Allow bash\? Open its terminal/);
    await sees("Allow bash?");
    await type("Enter");
    assert.equal((await world.json("wait", id)).result, "allowed");
  });

  it("holds our message back with a draft", async () => {
    const { id, type, sees, until } = await lookIn(world.model.hold("task", say("never"), echo));
    await type("Escape");
    await until("paused");
    await type("half a thought");
    await sees("half a thought");

    await world.json("resume", id, "main", "from outside");
    await sees("A message waits");
    assert.equal(world.model.requests.length, 1);

    await type("C-u");
    const { result, children } = await world.json("wait", id);
    assert.deepEqual([result, children[0].attempt], ["heard from outside", 1]);
  });

  it("holds a steer back with a draft", async () => {
    const gate = world.model.hold("task", say("first"), echo);
    const { id, type, sees } = await lookIn(gate);
    await type("half a thought");
    await sees("half a thought");

    assert.equal(
      (await world.json("steer", id, "main", "from outside", "--ack-timeout-ms", "1")).state,
      "queued",
    );
    await sees("A message waits");
    gate.open();
    await sees("first");

    await type("C-u");
    assert.match((await world.json("wait", id)).result, /^heard .*from outside/s);
  });

  it("keeps it open with a draft, while its result goes on", async () => {
    const gate = world.model.hold("task");
    const { id, pid, type, sees } = await lookIn(gate);
    await type("half a thought");
    await sees("half a thought");

    gate.open();
    assert.equal((await world.json("wait", id)).result, "did task");
    await type(" and more");
    await sees("half a thought and more");

    await type("C-u");
    await eventually("pi exits", () => !isAlive(pid));
  });

  it("gets an error, not a child in their checkout, when its worktree cannot be had", async () => {
    world.model.on("task", say("nothing to do"), bash("touch intruder"), say("done"));
    const { id, children } = await world.json("run", "--agent", "worker", "--task", "task", "--worktree");

    rmSync(dirname(children[0].cwd), { recursive: true });
    writeFileSync(dirname(children[0].cwd), "in the way");
    await world.json("resume", id, "main", "again");

    const [child] = (await world.json("wait", id)).children;
    assert.match(child.error, /Cannot create the worktree/);
    assert.equal(world.model.requests.length, 1);
  });
});
