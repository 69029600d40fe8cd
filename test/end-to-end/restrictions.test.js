import assert from "node:assert/strict";
import { agentFile } from "../support/agent-files.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("the tools that a restricted agent's model is offered", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  const launch = (agent) =>
    world.run(`return (await runs.run("a", { agent: "${agent}", task: "look" })).output;`);
  const offered = () => world.model.requests.map(({ tools }) => tools);

  it("follow nested permissions, and a denial of edit", async () => {
    writeFiles(world.agentDirectory, {
      "agents/nested.md": agentFile(
        "permission:\n  defaultPolicy: { tools: deny, bash: deny }\n  tools: { read: allow }",
      ),
      "agents/flat.md": agentFile('permission:\n  edit: deny\n  bash: { "*": ask, "git *": allow }'),
    });
    await launch("nested");
    await launch("flat");

    assert.deepEqual(offered(), [
      ["read", "contact_supervisor"],
      ["read", "contact_supervisor"],
    ]);
  });

  it("come from worker.MD with a comment on top, and from a template with one", async () => {
    writeFiles(world.agentDirectory, {
      "agents/worker.MD": `<!-- Ours -->\n${agentFile("tools: read")}`,
      "prompts/look.md": "<!-- Ours -->\n---\nsubagent: worker\n---\nLook.",
    });
    await world.json("run", "look");

    assert.deepEqual(offered(), [["read", "contact_supervisor"]]);
  });

  it("never come from the packaged worker when the user's cannot be loaded", async () => {
    writeFiles(world.agentDirectory, { "agents/worker.md.txt": agentFile("tools: read") });

    assert.match(
      JSON.stringify(await launch("worker")),
      /worker\.md\.txt\)\. This file looks like the agent/,
    );
    assert.match((await world.cli("agents")).stdout, /worker\.md\.txt: .*Rename it/);
    assert.deepEqual(offered(), []);
  });
});
