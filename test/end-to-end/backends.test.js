import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Editor } from "../support/editor.js";
import { ask } from "../support/lead.js";
import { bash, Gate, handIn, lastSaid, say } from "../support/model.js";
import { eventually, isAlive, kill } from "../support/processes.js";
import { World, writeFiles } from "../support/world.js";

const echo = (request) => say(lastSaid(request));

/** Each readies a world, and gives what undoes that. */
const places = {
  headless: { lanes: { backend: "headless" } },
  tmux: { lanes: { backend: "tmux" } },
  "a spare in tmux": {
    lanes: { backend: "tmux", spares: 2 },
    async ready(world) {
      const gate = world.model.hold("keep spares about");
      const id = await world.start('await runs.run("a", { agent: "scout", task: "keep spares about" });');
      await gate.reached;
      return () => world.cli("stop", id);
    },
  },
  "an integrated terminal": {
    lanes: { backend: "terminal" },
    async ready(world) {
      const editor = await Editor.open(world);
      await editor.icon.click();
      await editor.row("Library", "two-features").waitFor();
      return () => editor.close();
    },
  },
};

for (const [place, { lanes, ready }] of Object.entries(places)) {
  describe(`a child in ${place}`, () => {
    let world;
    let undo;
    before(async () => {
      world = await World.create(lanes);
      undo = await ready?.(world);
    });
    after(async () => {
      await undo?.();
      await world.close({ expectQuiet: lanes.backend !== "terminal" });
    });

    const all = (...children) =>
      `return (await runs.all(${JSON.stringify(children.map((child) => ({ key: child.task, agent: "worker", ...child })))})).map((r) => r.structuredOutput ?? r.error ?? r.output);`;
    const toolPid = (name) =>
      eventually(`${name} runs`, () => Number(readFileSync(join(world.home, name), { flag: "a+" })));

    it("starts though pi would first wait for a key, over a folder from an older version", async () => {
      writeFiles(world.agentDirectory, { "hooks/old.js": "" });
      const { result } = await world.run(all({ task: "unprompted" }));
      rmSync(join(world.agentDirectory, "hooks"), { recursive: true });

      assert.deepEqual(result, ["did unprompted"]);
    });

    it("has its own folder, prompt, tools and mark, and only the trust that it was given", async () => {
      await world.commit({
        ".pi/extensions/note.js": `import fs from "node:fs"; export default () => fs.appendFileSync("${world.home}/ran", process.cwd() + "\\n");`,
      });
      world.model.on("where", bash('echo "$PWD $PI_LANES_OWNER [$PI_LANES_BRIDGE$PI_LANES_WARM]"'), echo);

      const { result, children } = await world.run(
        all({ task: "where", worktree: true }, { task: "read", agent: "reviewer" }),
      );
      const [worker, reviewer] = ["where", "read"].map((task) => world.model.requestsFor(task)[0]);
      assert.equal(result[0].trim(), `${children[0].cwd} ${children[0].runId}.1 []`);
      assert.deepEqual(
        [worker, reviewer].map(({ tools, system }) => [
          tools.includes("bash"),
          system.includes(children[0].cwd),
        ]),
        [
          [true, true],
          [false, false],
        ],
      );
      assert.equal(existsSync(join(world.home, "ran")), false);

      await world.run(all({ task: "trusted" }), "--approve");
      assert.equal(readFileSync(join(world.home, "ran"), "utf8"), `${world.root}\n`);
    });

    it("asks, is steered and hands in a value, across a change of host", async () => {
      const gate = new Gate();
      world.model.on("curious", ask("Which?"), gate.before(bash("true")), ({ messages }) => {
        const heard = messages.flatMap(({ text }) => text.match(/green|hurry/g) ?? []);
        return heard.includes("hurry") ? handIn(heard) : bash("sleep 0.2");
      });
      const id = await world.start(all({ task: "curious", outputSchema: { type: "array" } }));
      const asking = await world.untilChild(id, "curious", ({ pause }) => pause?.cause === "question");
      assert.equal(
        world.warmProcesses("spare").some(({ pid }) => pid === asking.pid),
        lanes.spares > 0,
      );

      await world.cli("answer", asking.messages[0].id, "green");
      await gate.reached;
      await world.client().call("child.steer", {
        run: id,
        key: "curious",
        id: "0".repeat(12),
        message: "hurry",
        ackTimeoutMs: 1,
      });
      await world.killHost();
      gate.open();

      const { result, children } = await world.json("wait", id);
      assert.deepEqual([result, children[0].attempt], [[["green", "hurry"]], 1]);
    });

    it("is stopped with its tools while its fellow works on, and goes on in its session when that is killed", async () => {
      const slow = (name) => bash(`setsid sleep 600 & echo $! > ../${name}; sleep 600`);
      world.model.on("doomed", slow("doomed"));
      world.model.on("hardy", slow("hardy"), echo);
      const id = await world.start(all({ task: "doomed" }, { task: "hardy" }));
      const tools = await Promise.all(["doomed", "hardy"].map(toolPid));

      await world.cli("stop", id, "doomed");
      await world.untilChild(id, "doomed", ({ state }) => state === "stopped");
      assert.deepEqual(tools.map(isAlive), [false, true]);

      await kill((await world.untilChild(id, "hardy", ({ pid }) => pid)).pid);
      const { result, children } = await world.json("wait", id);
      assert.match(result[1], /cut short.*`bash` got no result/);
      assert.deepEqual([children[1].attempt, isAlive(tools[1])], [2, false]);
    });
  });
}
