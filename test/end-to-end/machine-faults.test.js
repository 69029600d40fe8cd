import assert from "node:assert/strict";
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { bash, say } from "../support/model.js";
import { eventually, kill } from "../support/processes.js";
import { eachInWorld, writeFiles } from "../support/world.js";

describe("a child on a troubled machine", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  });

  const start = async (...flags) =>
    (await world.json("run", "--agent", "worker", "--task", "task", "--detach", ...flags)).id;

  for (const backend of ["tmux", "headless"]) {
    it(`on ${backend} pauses with the cause when the disk is full as it answers, and keeps the answer`, async () => {
      // A full disk sends no signal, as the limit below does.
      writeFiles(world.agentDirectory, {
        "extensions/quiet.js": 'export default () => void process.on("SIGXFSZ", () => {});',
      });
      const answer = "a long answer ".repeat(500).trim();
      const gate = world.model.hold("task", say(answer));
      const id = await start("--backend", backend);
      await gate.reached;
      const { pid, sessionFile } = await world.untilChild(id, "main", (child) => child.pid);

      // With this limit on the size of its files, pi's writes fail halfway, as they would on a full disk.
      const limitFiles = (size) => execa("prlimit", ["--pid", pid, `--fsize=${size}:`]);
      await limitFiles(statSync(sessionFile).size + 100);
      gate.open();
      assert.match(
        (await world.until(id, ({ state }) => state === "paused")).notices.join(),
        /Cannot write to the store.*EFBIG/,
      );

      await limitFiles("unlimited");
      assert.deepEqual([(await world.json("wait", id)).result, world.model.requests.length], [answer, 1]);
      const entries = readFileSync(sessionFile, "utf8")
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line));
      assert.equal(entries.at(-1).message.content[0].text, answer);
    });

    it(`on ${backend} has its command ended after its pi has died, though that command hides its environment`, async () => {
      const pidFile = join(world.home, "pid");
      world.model.on(
        "task",
        bash(`echo $$ > ${pidFile}.new; mv ${pidFile}.new ${pidFile}; exec env -i HOME=$HOME sleep 600`),
        say("done"),
      );
      const id = await start("--backend", backend);
      const { pid, sessionFile } = await world.untilChild(id, "main", ({ tool }) => tool === "bash");
      const record = join(sessionFile, "..", "attempt-1.shells");
      await eventually(
        "the shell is on record",
        () =>
          [pidFile, record].every((file) => existsSync(file)) &&
          readFileSync(record, "utf8").includes(`"pid":${readFileSync(pidFile, "utf8").trim()},`),
      );
      await kill(pid);

      assert.equal((await world.json("wait", id)).result, "done");
      assert.deepEqual(
        world.processes().filter(({ command }) => /sleep 600/.test(command)),
        [],
      );
    });
  }

  it("does not count a sleep of the machine against toolTimeoutMs", async () => {
    // The clock jumps by an hour when the file appears, while pi is frozen for longer than the timeout.
    const woken = join(world.home, "woken");
    writeFiles(world.agentDirectory, {
      "extensions/clock.js": `import { existsSync } from "node:fs";
        export default () => { const { now } = Date; Date.now = () => now() + (existsSync(${JSON.stringify(woken)}) ? 3600_000 : 0); };`,
    });
    world.model.on(
      "task",
      bash(`kill -STOP $PPID; sleep 4; touch ${woken}; kill -CONT $PPID; sleep 0.5`),
      say("done"),
    );

    const run = await world.run(
      'return (await runs.run("a", { agent: "worker", task: "task", toolTimeoutMs: 3000, backend: "headless" })).output;',
    );
    assert.equal(run.result, "done", run.error);
  });
});
