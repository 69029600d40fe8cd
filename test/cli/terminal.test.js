import assert from "node:assert/strict";
import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { findProgram } from "../../src/platform/programs.ts";
import { socketPaths } from "../../src/platform/sockets.ts";
import { eventually } from "../support/processes.js";
import { Terminal } from "../support/terminal.js";
import { eachInWorld, writeFiles } from "../support/world.js";

describe("pi-lanes on a terminal", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  });

  it("asks once for trust, and draws a live tree that honours NO_COLOR", async () => {
    await world.commit({ ".pi/agents/local.md": "---\ntools: read\n---\nLocal." });
    const gate = world.model.hold("look");
    const args = ["run", "--agent", "local", "--task", "look"];

    const first = await Terminal.run(world, args);
    await first.shows(/Trust .*basket\?/);
    await first.type("y", "Enter");
    assert.ok((await first.shows(/└─ ● look +main · local · \ds/)).includes("\x1b[36m"));
    gate.open();
    await first.shows(/└─ ✓ look.*tokens.*did look.*exit status 0/s);
    await first.close();

    assert.deepEqual(JSON.parse(readFileSync(join(world.agentDirectory, "trust.json"))), {
      [world.root]: true,
    });
    const second = await Terminal.run(world, args, { NO_COLOR: "1" });
    assert.ok(!(await second.shows(/✓ look.*exit status 0/s)).includes("\x1b["));
    await second.close();
  });

  it("opens no tree over a child, also where tmux has no active-pane flag", async () => {
    // tmux 3.8 ignores that flag, as it does any that it does not know.
    const real = await findProgram("tmux", world.env);
    const renameFlag =
      'for word; do shift; [ "$word" = active-pane ] && word=unknown; set -- "$@" "$word"; done';
    writeFiles(world.home, { "bin/tmux": `#!/bin/sh\n${renameFlag}\nexec ${real} "$@"\n` });
    chmodSync(join(world.home, "bin", "tmux"), 0o755);
    world.env.PATH = `${join(world.home, "bin")}:${world.env.PATH}`;

    const gate = world.model.hold("look");
    const id = await world.start(`await runs.run("a", { agent: "scout", task: "look" });`);
    await gate.reached;
    await eventually("the server has the tree", () => world.tmux("show-options", "-gqv", "@tree"));

    const terminal = await Terminal.run(world, ["attach", id, "a"]);
    await terminal.shows(/scout: a +Ctrl-b/);
    // The server's timers fire in order, and the one that would open the tree was set before this one.
    await world.tmux("run-shell", "-d", "0.7");
    assert.doesNotMatch(await terminal.shows(/scout: a +Ctrl-b/), /Pi Lanes/);
    await terminal.close();

    const plain = await Terminal.open(world, ["tmux", "-S", socketPaths(world.store).tmux, "attach"], {
      TMUX: "",
    });
    await plain.shows(/ Pi Lanes /);
    await plain.close();
    gate.open();
    await world.json("wait", id);
  });

  it("attaches to a child, and closing that terminal only detaches", async () => {
    const gate = world.model.hold("a visible task");
    const id = await world.start(
      `return (await runs.run("a", { agent: "scout", task: "a visible task" })).output;`,
    );
    await gate.reached;

    const terminal = await Terminal.run(world, ["attach", id, "a"]);
    await terminal.shows(/a visible task.*scout: a +Ctrl-b/s);
    await terminal.close();

    gate.open();
    const run = await world.json("wait", id);
    assert.deepEqual([run.result, run.children[0].attempt], ["did a visible task", 1]);
    assert.match((await world.json("attach", id, "a")).error.message, /no terminal: it has ended/);
  });
});
