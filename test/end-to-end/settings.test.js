import assert from "node:assert/strict";
import { join } from "node:path";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("what was set up for pi-subagents", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  it("keeps a child under its ceilings before anything is paid for", async () => {
    world.configureModel({ models: [{ id: "stand-in", reasoning: true }, { id: "dear" }] });
    const modelScope = { enforce: true, allow: ["*/stand-in"] };
    world.configure({
      subagents: { maxThinking: "low", modelScope, agentOverrides: { scout: { model: "dear" } } },
    });

    const { result } = await world.run(`
      const all = await runs.all([
        { key: "deep", agent: "worker", task: "deep" },
        { key: "dear", agent: "scout", task: "dear", model: "dear" },
        { key: "fine", agent: "scout", task: "fine", model: "inherit" },
      ]);
      return all.map(({ error, output }) => error ?? output);`);

    assert.match(
      result.join("\n"),
      /high, is above .*maxThinking.*\n.*dear, is outside .*modelScope.*\ndid fine$/,
    );
    assert.equal(world.model.requests.length, 1);
  });

  it("finds a package's own template and agent, and says which of its tools pi lacks", async () => {
    writeFiles(world.root, {
      "pkg/.pi/agents/worker.md": "---\ntools: read, web_search, fetch*\n---\nCareful.",
      "pkg/.pi/prompts/look.md": "---\nsubagent: worker\n---\nLook at $1.",
      "pkg/src/a.js": "",
    });
    const cwd = join(world.root, "pkg", "src");
    const { result, notices } = await world.json("run", "look", "a.js", "--approve", { cwd });

    assert.match(result, /Look at a\.js\./);
    assert.deepEqual(world.model.requests[0].tools, ["read", "contact_supervisor"]);
    assert.deepEqual(notices, ['pi has no tool "web_search", so worker works without it.']);
  });
});
