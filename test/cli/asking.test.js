import assert from "node:assert/strict";
import { bash, lastSaid, say } from "../support/model.js";
import { Terminal } from "../support/terminal.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("commands on a terminal", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  it("ask whether a worktree is to include uncommitted changes", async () => {
    writeFiles(world.root, { "mine.txt": "" });
    world.model.on("list", (request) =>
      request.step === 0 ? bash("ls mine.txt || true") : say(`found ${lastSaid(request)}`),
    );

    for (const [answer, outcome] of [
      ["y", /found mine\.txt/],
      ["n", /found ls: /],
    ]) {
      const terminal = await Terminal.run(world, [
        "run",
        "--agent",
        "worker",
        "--task",
        "list",
        "--worktree",
      ]);
      await terminal.shows(/mine\.txt has uncommitted changes.*\[y\/n\]/s);
      await terminal.type(answer, "Enter");
      await terminal.shows(outcome);
      await terminal.shows(/exit status 0/);
      await terminal.close();
    }
  });

  it("ask before a replay that has consequences, and print a result without its control characters", async () => {
    world.model.on("a", { status: 400, error: "no" }, say("plain \x1b[2J\x1b[35mtext"));
    const { id } = await world.run(`
      const child = (key) => runs.run(key, { agent: "scout", task: key });
      return (await child("a").catch(() => child("fallback"))).output;`);

    for (const [answer, outcome] of [
      ["n", /Nothing was resumed.*exit status 1/s],
      ["y", /Resumed.*exit status 0/s],
    ]) {
      const terminal = await Terminal.run(world, ["resume", id, "a"]);
      await terminal.shows(/fallback.*\[y\/n\]/s);
      await terminal.type(answer, "Enter");
      await terminal.shows(outcome);
      await terminal.close();
    }

    const terminal = await Terminal.run(world, ["wait", id]);
    assert.ok(!(await terminal.shows(/plain text.*exit status 0/s)).includes("\x1b[35m"));
    await terminal.close();
  });
});
