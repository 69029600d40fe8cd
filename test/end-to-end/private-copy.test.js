import assert from "node:assert/strict";
import { chmodSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { subagent, toolResults } from "../support/lead.js";
import { bash, call, say, write } from "../support/model.js";
import { eventually, isAlive } from "../support/processes.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

const edit = (path) => call("edit", { path, edits: [{ oldText: "first", newText: "changed" }] });
const together = (...replies) => ({ calls: replies.flatMap(({ calls }) => calls) });
const worker = (task, more = {}) =>
  `await runs.run("${task}", ${JSON.stringify({ agent: "worker", task, worktree: true, ...more })})`;

describe("a child in a worktree", () => {
  let world;
  eachInWorld(async (given) => {
    world = given;
    await world.commit({ "a.txt": "first\n" });
  }, headless);

  const folderOf = (task) =>
    /Your folder, (\S+), is a private copy/.exec(world.model.requestsFor(task)[0].system)[1];
  const stashAsUser = async () => {
    writeFiles(world.root, { "a.txt": "private\n" });
    await world.git("stash");
    return world.git("stash", "list");
  };

  it("cannot write to the checkout, another worktree or the store, however the path is spelled", async () => {
    const { root, home, store } = world;
    await world.commit({ "it\u2019s.txt": "first\n" });
    await world.git("worktree", "add", "--detach", join(home, "users"));
    writeFiles(world.agentDirectory, {
      "agents/coder.md": "---\ntools: bash, read, edit, write, codemode\n---\nCode.",
    });

    const output = join(store, "report.md");
    const refused = () => [
      edit(join(root, "a.txt")),
      write("~/basket/a.txt", "x"),
      write(pathToFileURL(join(root, "a.txt")).href, "x"),
      write(`@${root}/a.txt`, "x"),
      write(`${"../".repeat(30)}${root}/a.txt`, "x"),
      write(join(home, "users", "a.txt"), "x"),
      write(join(folderOf("sibling"), "a.txt"), "x"),
      write("linked/a.txt", "x"),
      call("codemode", {
        code: `await tools.write(${JSON.stringify({ path: join(root, "a.txt"), content: "x" })})`,
      }),
      write("dangling", "x"),
      write("winding", "x"),
      edit("it's link"),
      write(join(root, ".git", "hooks", "pre-commit"), "x"),
      write(join(store, "new.txt"), "x"),
      write(".git", "x"),
    ];
    const allowed = [
      edit("a.txt"),
      write(output, "report"),
      write(join(home, "basket-notes.txt"), "x"),
      call("read", { path: join(root, "a.txt") }),
    ];
    world.model.on("sibling", write("s.txt", "s"), say("done"));
    world.model.on(
      "build",
      bash(`ln -s ~/basket linked; ln -s ~/basket/new/b dangling; ln -s linked/../basket/c winding
        ln -s ~/basket/it*s.txt 'it\u2019s link'`),
      () => together(...refused(), ...allowed),
      say("done"),
    );
    await world.run(`${worker("sibling")}; ${worker("build", { agent: "coder", output })};`);

    const results = toolResults(world, "build").slice(1);
    const count = refused().length;
    assert.deepEqual(
      results.map((text) => text.includes("Refused: ")),
      [...Array(count).fill(true), ...allowed.map(() => false)],
    );
    for (const text of results.slice(0, 9))
      assert.ok(text.includes(`Use ${folderOf("build")}/a.txt instead`), text);
    assert.equal(await world.git("status", "--porcelain"), "");
    assert.equal(readFileSync(output, "utf8"), "report");
    assert.ok(existsSync(join(home, "basket-notes.txt")));
  });

  it("is held there as a later stage, a continuation or a nested child, also with lanes.worktree.dir", async () => {
    world.configure({ lanes: { worktree: { dir: "../trees" } } });
    writeFiles(world.agentDirectory, { "agents/boss.md": "---\ntools: write, subagent\n---\nYou delegate." });
    const stray = write(join(world.root, "a.txt"), "x");
    world.model.on("first", subagent({ agent: "worker", task: "nested", async: false }), say("done"));
    world.model.on("nested", stray, say("done"));
    world.model.on("second", stray, say("done"), stray, say("done"));
    world.model.on("plain", write("b.txt", "x"), say("done"));

    const run = await world.run(`
      const [lane] = await runs.lanes([{ key: "lane", stages: [
        { key: "first", agent: "boss", task: "first", worktree: true },
        { key: "second", agent: "worker", task: "second" },
        { key: "third", resume: "previous", task: "third" },
      ] }]);
      ${worker("plain", { worktree: false })};`);

    assert.equal(run.state, "complete", run.error);
    const folder = folderOf("first");
    assert.ok(folder.startsWith(join(world.home, "trees")));
    assert.deepEqual([folderOf("nested"), folderOf("second")], [folder, folder]);
    assert.deepEqual(
      [...toolResults(world, "nested"), ...toolResults(world, "second")].map((text) =>
        text.split(". ").at(-1),
      ),
      Array(3).fill(`Use ${folder}/a.txt instead.`),
    );
    assert.doesNotMatch(world.model.requestsFor("plain")[0].system, /private copy/);
    assert.equal(await world.git("status", "--porcelain"), "?? b.txt");
  });

  for (const [name, lanes] of Object.entries({
    "in a pool": headless,
    "on tmux, cold and from a spare": { backend: "tmux", spares: 1 },
  })) {
    it(`has its own files and stash, and no editor, ${name}`, async () => {
      const stash = await stashAsUser();
      const pop = "git stash; git stash pop; cat a.txt";
      const noStash = `${pop} | grep first`;
      world.configure({ lanes: { ...lanes, worktree: { setup: noStash } } });

      const gate = world.model.hold(
        "one",
        together(bash(pop), write(join(world.root, "a.txt"), "x")),
        say("done"),
      );
      world.model.on(
        "two",
        together(bash(`${pop}; git var GIT_EDITOR`), edit(join(world.root, "a.txt"))),
        say("done"),
      );
      const id = await world.start(`${worker("one", { gate: noStash })}; ${worker("two")};`);
      await gate.reached;
      if (lanes.spares)
        await eventually("a spare has started", () => world.warmProcesses("spare").length > 0);
      gate.open();

      const run = await world.json("wait", id);
      assert.equal(run.state, "complete", run.error);
      assert.match(toolResults(world, "one")[0], /No stash entries found.*first/s);
      assert.match(toolResults(world, "two")[0], /No stash entries found.*first\ntrue/s);
      assert.equal(await world.git("stash", "list"), stash);
      assert.equal(world.read("a.txt"), "first\n");
    });
  }
});

describe("the commands of any child, gate and set-up", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  it("get no editor, pager or prompt from git, and keep the user's credential helper", async () => {
    const [dialog, opened] = [join(world.home, "dialog"), join(world.home, "opened")];
    writeFiles(world.home, {
      dialog: `#!/bin/sh\necho "$*" >> '${opened}'\nexit 1\n`,
      "check.sh": `
        git commit --allow-empty --amend && git rebase --interactive --root || exit 1
        test "$(git var GIT_PAGER)" = cat || exit 1
        printf 'url=https://unknown.invalid\\n\\n' | git credential fill && exit 1
        ssh-keygen -y -f ~/key && exit 1
        printf 'url=https://known.invalid\\n\\n' | git credential fill | grep password=saved && test "$EDITOR" = ~/dialog`,
    });
    chmodSync(dialog, 0o755);
    for (const name of ["core.editor", "sequence.editor", "core.pager", "core.askPass"])
      await world.git("config", name, dialog);
    await world.git(
      "config",
      "credential.https://known.invalid.helper",
      "!f() { echo username=u; echo password=saved; }; f",
    );

    const names = ["EDITOR", "VISUAL", "GIT_EDITOR", "GIT_ASKPASS", "SSH_ASKPASS"];
    const env = { ...Object.fromEntries(names.map((name) => [name, dialog])), DISPLAY: ":none" };
    const check = "sh ~/check.sh";
    world.configure({ lanes: { worktree: { setup: check } } });
    world.model.on(
      "plain",
      bash(`ssh-keygen -qt ed25519 -N secret -f ~/key; ${check} && echo passed`),
      say("done"),
    );

    const run = await world.run(
      `${worker("plain", { worktree: false, gate: check })}; ${worker("isolated")};`,
      { env },
    );
    assert.equal(existsSync(opened) && readFileSync(opened, "utf8"), false);
    assert.equal(run.state, "complete", run.error);
    assert.match(toolResults(world, "plain")[0], /passed/);
  });

  it("may leave a server, which lives until the run ends, or until the gate or set-up that started it does", async () => {
    const serve = (name) => `sleep 600 >/dev/null 2>&1 & echo $! > ~/${name}.pid`;
    const living = () =>
      ["setup", "child", "gate"].filter((name) =>
        isAlive(Number(readFileSync(join(world.home, `${name}.pid`), "utf8"))),
      );
    world.configure({ lanes: { worktree: { setup: serve("setup") } } });
    world.model.on("serve", bash(serve("child")), say("done"));
    const next = world.model.hold("next");

    const gate = `kill -0 $(cat ~/child.pid) && { ${serve("gate")}; }`;
    const id = await world.start(`${worker("serve", { gate })}; ${worker("next", { worktree: false })};`);
    await next.reached;
    assert.deepEqual(living(), ["setup", "child"]);

    next.open();
    await world.json("wait", id);
    await eventually("the servers have ended", () => living().length === 0);
  });
});
