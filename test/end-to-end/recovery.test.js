import assert from "node:assert/strict";
import { appendFileSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { bash, Gate, say, write } from "../support/model.js";
import { eventually, isAlive, kill, signal } from "../support/processes.js";
import { eachInWorld, writeFiles } from "../support/world.js";

const one = (params = "") =>
  `return (await runs.run("a", { agent: "worker", task: "first", ${params} })).output;`;
const two = `
  const a = await runs.run("a", { agent: "worker", task: "first" });
  return [a.output, (await runs.run("b", { agent: "worker", task: "second" })).output];`;

const notices = ({ messages }) => messages.filter(({ text }) => text.startsWith("Your turn was cut short"));

describe("recovery", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  });

  const running = (id, key = "a", attempt = 1) =>
    world.untilChild(id, key, (child) => child.pid && child.attempt === attempt);
  const reportOf = (child) => join(dirname(child.sessionFile), `attempt-${child.attempt}.json`);

  /** Lets a child finish while its host can do nothing, and then cuts the power. */
  async function finishUnseen(gate, child) {
    signal(world.hosts()[0].pid, "SIGSTOP");
    gate.open();
    await eventually("the result is written", () =>
      readFileSync(reportOf(child), { flag: "a+" }).includes("complete"),
    );
    await world.killEverything();
  }

  it("runs none of three finished children again when the host dies with two at work", async () => {
    const gates = ["t4", "t5"].map((task) => world.model.hold(task));
    const script = `return (await runs.all([1, 2, 3, 4, 5].map((n) => ({ key: "k" + n, agent: "scout", task: "t" + n })))).length;`;
    const command = world.cli("run", world.script(script), "--json");

    await Promise.all(gates.map(({ reached }) => reached));
    const [{ id }] = (await world.json("status")).runs;
    await world.until(
      id,
      ({ children }) => children.filter(({ state }) => state === "complete").length === 3,
    );
    await world.killHost();
    for (const gate of gates) gate.open();

    const run = JSON.parse((await command).stdout);
    assert.deepEqual([run.result, run.notices, world.model.requests.length], [5, [], 5]);
    assert.deepEqual(
      run.children.map(({ attempt }) => attempt),
      [1, 1, 1, 1, 1],
    );
  });

  it("goes on to the end with no client, in the environment that the bridge hands back", async () => {
    world.configureModel({ apiKey: "$RUN_KEY" });
    const gate = world.model.hold("first");
    const id = await world.start(two, { env: { RUN_KEY: "from-the-shell" } });

    await gate.reached;
    await world.killHost();
    gate.open();

    const run = await world.until(id, ({ state }) => state === "complete");
    assert.deepEqual(
      [run.notices, world.model.requests.map(({ apiKey }) => apiKey)],
      [[], ["from-the-shell", "from-the-shell"]],
    );
  });

  for (const source of ["its result file", "its transcript"]) {
    it(`collects an orphan from ${source}, with no model request`, async () => {
      const gate = world.model.hold("first");
      const id = await world.start(one());
      await gate.reached;
      const child = await running(id);

      await finishUnseen(gate, child);
      if (source === "its transcript") rmSync(reportOf(child));

      const run = await world.json("wait", id);
      assert.deepEqual(
        [run.result, run.children[0].attempt, world.model.requests.length],
        ["did first", 1, 1],
      );
    });
  }

  it("resumes a child that was killed while there was no host, on the tmux server that outlived both", async () => {
    const gate = world.model.hold("first", say("never"), say("recovered"));
    const id = await world.start(one());
    await gate.reached;
    const child = await running(id);
    const server = await world.tmux("display-message", "-p", "#{pid}");

    signal(world.hosts()[0].pid, "SIGSTOP");
    await kill(child.pid);
    await world.killHost();
    assert.ok(isAlive(Number(server)));

    const run = await world.json("wait", id);
    assert.deepEqual([run.result, run.children[0].restores.length], ["recovered", 1]);
  });

  it("continues a killed child's session, told once, after ending the tool that survived it", async () => {
    const gate = new Gate();
    const slow = bash("echo once >> effect.txt; echo $$ > ../tool.pid; sleep 600");
    world.model.on("first", slow, gate.before(say("recovered")));

    const id = await world.start(one());
    const tool = await eventually("the tool runs", () =>
      Number(readFileSync(join(world.home, "tool.pid"), { flag: "a+" })),
    );
    const { pid, sessionFile } = await running(id);
    await kill(pid);

    const request = await gate.reached;
    assert.equal(isAlive(tool), false);
    assert.match(request.messages.at(-1).text, /cut short.*`bash` got no result/);
    assert.equal(notices(request).length, 1);
    assert.deepEqual(
      [request.system, request.tools],
      [world.model.requests[0].system, world.model.requests[0].tools],
    );

    gate.open();
    const { result, children } = await world.json("wait", id);
    assert.deepEqual([result, children[0].attempt, children[0].sessionFile], ["recovered", 2, sessionFile]);
    assert.deepEqual(
      children[0].restores.map(({ reason }) => reason),
      ["its pi process died"],
    );
    assert.equal(world.read("effect.txt"), "once\n");
  });

  it("takes a lost tmux server for a crash, not for a close", async () => {
    world.model.on("first", bash("sleep 600"), say("recovered"));
    const id = await world.start(one());
    await world.untilChild(id, "a", ({ tool }) => tool === "bash");
    await world.tmux("kill-server");

    const { result, children } = await world.json("wait", id);
    assert.deepEqual(
      [result, children[0].restores.map(({ reason }) => reason)],
      ["recovered", ["its tmux server was lost"]],
    );
    assert.match(world.model.requests.at(-1).messages.at(-1).text, /`bash` got no result/);
  });

  it("keeps a worktree child's files and base through two power cuts, a torn line and a moved branch", async () => {
    const gates = [new Gate(), new Gate()];
    world.model.on(
      "first",
      write("one.txt", "1"),
      gates[0].before(),
      write("two.txt", "2"),
      gates[1].before(),
      say("recovered"),
    );
    const base = await world.git("rev-parse", "HEAD");
    const id = await world.start(one("worktree: true"));

    for (const [index, gate] of gates.entries()) {
      await gate.reached;
      const { sessionFile } = await running(id, "a", index + 1);
      await world.killEverything();

      appendFileSync(sessionFile, '{"type":"message","id":"to');
      await world.commit({ "moved.txt": `${index}` });
      assert.equal((await world.json("resume", id)).id, id);
    }

    const { result, children } = await world.json("wait", id);
    assert.deepEqual([result, children[0].attempt, children[0].handoff.baseCommit], ["recovered", 3, base]);
    assert.match(
      (await world.cli("diff", id, "a")).stdout,
      /^diff --git a\/one\.txt.*^diff --git a\/two\.txt/ms,
    );
    assert.equal(notices(world.model.requests.at(-1)).length, 2);
  });

  it("pauses a child whose key went with the host, until a resume brings it", async () => {
    world.configureModel({ apiKey: "$RUN_KEY" });
    const env = { RUN_KEY: "secret" };
    const gate = world.model.hold("first", say("never"), say("recovered"));
    const id = await world.start(one(), { env });

    await gate.reached;
    await world.killEverything();
    await world.json("status");
    const { pause } = await world.untilChild(id, "a", ({ state }) => state === "paused");
    assert.match((await world.json("status", id)).notices.join(), /gets the new host's values/);
    assert.match(pause.message, /no credentials for scripted.*Resume it from a shell/);

    // A resume that does not bring the key pauses it again.
    await world.json("resume", id);
    await world.untilChild(id, "a", ({ state, attempt }) => state === "paused" && attempt === 3);

    await world.json("resume", id, { env });
    assert.equal((await world.json("wait", id)).result, "recovered");
  });

  it("fails a child after three resumes in a row without progress", async () => {
    world.model.fallback = () => bash("kill -9 $PPID");

    const { state, error, children } = await world.run(one());
    assert.deepEqual([state, children[0].attempt], ["failed", 4]);
    assert.match(error, /resumed 3 times in a row without progress/);
  });

  it("does nothing in a terminal that is revived with an old command line", async () => {
    const gate = world.model.hold("first");
    const id = await world.start(one());
    await gate.reached;
    const pane = await world.paneOf((await running(id)).pid);

    const commandLine = await world.tmux("display-message", "-p", "-t", pane, "#{pane_start_command}");
    assert.match(commandLine, /launcher\.cjs/);
    const revived = await execa("sh", ["-c", commandLine], { env: world.env, extendEnv: false, all: true });
    assert.equal(revived.all, "");

    gate.open();
    const { result, children } = await world.json("wait", id);
    assert.deepEqual([result, children[0].attempt, world.model.requests.length], ["did first", 1, 1]);
  });

  it("collects what is finished but waits for a click before it spends, after a day", async () => {
    const gate = world.model.hold("first");
    const id = await world.start(two);
    await gate.reached;
    await finishUnseen(gate, await running(id));

    writeFiles(world.home, { "later.cjs": "const { now } = Date; Date.now = () => now() + 25 * 3600_000;" });
    await world.json("status", { env: { NODE_OPTIONS: `--require ${world.home}/later.cjs` } });

    const { children } = await world.until(id, ({ state }) => state === "paused");
    assert.deepEqual(
      children.map(({ state, pause }) => [state, pause?.cause]),
      [
        ["complete", undefined],
        ["paused", "stale"],
      ],
    );
    assert.equal(world.model.requests.length, 1);

    await world.json("resume", id);
    assert.deepEqual((await world.json("wait", id)).result, ["did first", "did second"]);
  });
});
