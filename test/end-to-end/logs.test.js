import assert from "node:assert/strict";
import { TranscriptReader } from "../../src/views/board/reader.ts";
import { bash, say } from "../support/model.js";
import { eventually } from "../support/processes.js";
import { eachInWorld, headless } from "../support/world.js";

describe("following a transcript", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  it("shows each message once, in the CLI and on the board, although the host changes", async () => {
    const gate = world.model.hold("work", bash("echo hi"), say("done"));
    const { id } = await world.json("run", "--agent", "worker", "--task", "work", "--detach");
    await gate.reached;

    const following = world.cli("logs", id, "-f", "--json");
    let printed = "";
    following.stdout.on("data", (chunk) => (printed += chunk));

    const posts = [];
    const client = world.client({ onLost: () => {} });
    await client.connect();
    const parts = { client, post: (message) => posts.push(message), logError: assert.fail };
    const reader = new TranscriptReader({ run: id, key: "main" }, parts);
    const shown = () => posts.flatMap(({ items }) => items.map(({ role }) => role));

    try {
      reader.follow(true);
      await eventually("both show the task", () => printed.includes("work") && shown().length === 1);
      process.kill(world.hosts()[0].pid, "SIGKILL");
      gate.open();
      await eventually("the board shows the answer", () => shown().length >= 4);
    } finally {
      reader.close();
    }

    const messages = JSON.parse((await following).stdout);
    assert.deepEqual(
      messages.map(({ at: _, ...message }) => message),
      [
        { role: "user", text: "work", calls: [] },
        { role: "assistant", text: "", calls: [{ name: "bash", args: { command: "echo hi" } }] },
        { role: "toolResult", text: "hi\n", calls: [], tool: "bash", isError: false },
        { role: "assistant", text: "done", calls: [] },
      ],
    );
    assert.deepEqual(
      shown(),
      messages.map(({ role }) => role),
    );
    assert.deepEqual(
      posts.map(({ where }) => where),
      posts.map((_, index) => (index === 0 ? "latest" : "after")),
    );
  });
});
