import assert from "node:assert/strict";
import { cpSync, existsSync, mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { locateProject } from "../../src/platform/project.ts";
import { bash, Gate, say, write } from "../support/model.js";
import { eventually, isAlive } from "../support/processes.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("the runs of a checkout", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  const runIds = async (cwd = world.root) => (await world.json("status", { cwd })).runs.map(({ id }) => id);

  function moveTo(name) {
    const old = world.root;
    world.root = join(world.home, name);
    renameSync(old, world.root);
    return old;
  }

  async function putAnotherRepositoryAt(path) {
    writeFiles(path, { "precious.txt": "precious" });
    for (const args of [["init"], ["add", "--all"], ["commit", "--message", "Other"]])
      await world.git("-C", path, ...args);
  }

  /** Starts a child that has made one tool call, and whose next one writes its folder to `where.txt`. */
  async function startChild(...flags) {
    const gate = new Gate();
    world.model.on("task", bash("true"), gate.before(bash("rm -f precious.txt; pwd > where.txt")));
    const { id } = await world.json("run", "--agent", "worker", "--task", "task", "--detach", ...flags);
    await gate.reached;

    const goOn = () => {
      world.model.on("task", bash("rm -f precious.txt; pwd > where.txt"), say("done"));
    };
    return { id, goOn };
  }

  it("follow it through a rename, with their handoffs, applies and schedules", async () => {
    world.model.on(
      "one",
      write("one.txt", "one\n"),
      say("done"),
      bash("git status --short > seen.txt"),
      say("again"),
    );
    world.model.on("two", write("two.txt", "two\n"), say("done"));
    const { id, children } = await world.run(
      'await runs.all(["one", "two"].map((key) => ({ key, agent: "worker", task: key, worktree: true })));',
    );
    await world.json("apply", id, "two");
    await world.json("schedule", "add", world.script("return 1;", "tick"), "--every", "1d", "--name", "tick");

    // The schedule keeps the host from before the move alive.
    const old = moveTo("a-much-longer-name");
    assert.deepEqual(await runIds(), [id]);
    assert.deepEqual(await runIds(children[0].cwd), [id]);
    assert.match((await world.cli("handoffs")).stdout, /one/);
    assert.match((await world.cli("diff", id, "one")).stdout, /\+one/);

    assert.equal((await world.json("undo")).state, "undone");
    assert.equal(existsSync(join(world.root, "two.txt")), false);
    await world.json("resume", id, "one", "Look again");
    await world.json("wait", id);
    assert.equal((await world.json("apply", id)).state, "applied");
    assert.deepEqual(
      ["seen.txt", "two.txt"].map((file) => world.read(file)),
      ["?? one.txt\n?? seen.txt\n", "two\n"],
    );

    assert.equal((await world.json("retry", id)).children[1].reusedFrom, id);
    assert.equal((await world.json("schedule", "run", "tick")).error, undefined);
    await world.json("schedule", "remove", "tick");
    assert.equal(existsSync(old), false);
  });

  for (const backend of ["headless", "tmux"]) {
    it(`never continue in another repository at its path, but do where it is now (${backend})`, async () => {
      const { id, goOn } = await startChild("--backend", backend);
      await world.killEverything();
      goOn();

      const old = moveTo("elsewhere-and-longer");
      await putAnotherRepositoryAt(old);
      assert.deepEqual(await runIds(old), []);
      const other = await world.json("run", world.script("return 1;"), { cwd: old });

      assert.equal((await world.json("wait", id)).result, "done");
      assert.equal(world.read("where.txt"), `${world.root}\n`);
      assert.match(JSON.stringify(world.model.requests.at(-1).messages), /folder has moved from/);
      assert.deepEqual(readdirSync(old).sort(), [".git", "precious.txt"]);
      assert.deepEqual([await runIds(), await runIds(old)], [[id], [other.id]]);
    });

    it(`are halted by their host when it is replaced under them (${backend})`, async () => {
      const { id, goOn } = await startChild("--backend", backend);
      const [{ pid }] = (await world.json("status", id)).children;
      goOn();

      const old = moveTo("elsewhere");
      await putAnotherRepositoryAt(old);
      await eventually("the child and its host have gone", () => !isAlive(pid) && world.hosts().length === 0);

      rmSync(old, { recursive: true });
      moveTo("basket");
      assert.equal((await world.json("wait", id)).result, "done");
    });
  }

  it("restart a child that has outlived its host and still has the old path", async () => {
    const { id, goOn } = await startChild();
    goOn();
    await world.killHost();
    moveTo("elsewhere");

    assert.equal((await world.json("wait", id)).result, "done");
    assert.equal(world.read("where.txt"), `${world.root}\n`);
  });

  it("are left by a child that finds another repository at the path and has no host", async () => {
    const { id, goOn } = await startChild();
    const [{ pid }] = (await world.json("status", id)).children;
    goOn();
    await world.killHost();
    await putAnotherRepositoryAt(moveTo("elsewhere"));

    await eventually("the child has gone", () => !isAlive(pid));
    assert.equal((await world.json("wait", id)).result, "done");
    assert.equal(world.read("where.txt"), `${world.root}\n`);
  });

  it("stay with the original when it is copied, even after the original has moved", async () => {
    const original = await world.run("return 1;");
    const copy = join(world.home, "copy");
    cpSync(world.root, copy, { recursive: true });
    const copied = await world.json("run", world.script("return 2;"), { cwd: copy });

    moveTo("elsewhere");
    assert.deepEqual([await runIds(copy), await runIds()], [[copied.id], [original.id]]);
  });

  it("are a linked worktree's own, and follow it and its repository", async () => {
    const [linked, moved, copy] = ["linked", "moved", "copy"].map((name) => join(world.home, name));
    await world.git("worktree", "add", linked);
    world.model.on("task", write("work.txt", "work"), say("done"));
    const { id } = await world.json("run", "--agent", "worker", "--task", "task", "--worktree", {
      cwd: linked,
    });

    // This copy shares the git directory in which the id is.
    cpSync(linked, copy, { recursive: true });
    const copied = await world.json("run", world.script("return 2;"), { cwd: copy });
    assert.deepEqual([await runIds(), await runIds(linked), await runIds(copy)], [[], [id], [copied.id]]);

    await world.git("worktree", "move", linked, moved);
    moveTo("elsewhere");
    await world.git("worktree", "repair", moved);
    const { error, state } = await world.json("apply", id, { cwd: moved });
    assert.deepEqual([error, state], [undefined, "applied"]);
    assert.ok(existsSync(join(moved, "work.txt")));
  });

  it("are found by path in a store that names no owner, which the checkout then adopts", async () => {
    const { id } = await world.run("return 1;");
    await world.editJournal("DELETE FROM records");
    rmSync(join(world.store, "checkout.json"));
    rmSync(join(world.root, ".git", "pi-lanes-id"));

    assert.deepEqual(await runIds(), [id]);
    moveTo("elsewhere");
    assert.deepEqual(await runIds(), [id]);
  });

  it("go by path in a folder without git, and stay when it becomes a repository", async () => {
    world.root = join(world.home, "plain");
    mkdirSync(world.root);
    const { id } = await world.run("return 1;");

    await putAnotherRepositoryAt(world.root);
    assert.deepEqual(await runIds(), [id]);
  });

  it("go by path where the git directory cannot be written", async () => {
    // Permissions would not stop a test that runs as root.
    const readOnly = `
      const fs = require("node:fs");
      const { openSync } = fs;
      fs.openSync = (path, flags, ...rest) => {
        if (/w/.test(flags) && /\\.git\\//.test(path)) throw Object.assign(new Error("EROFS"), { code: "EROFS" });
        return openSync(path, flags, ...rest);
      };`;
    writeFiles(world.home, { "read-only.cjs": readOnly });
    await world.serve({ env: { NODE_OPTIONS: `--require ${world.home}/read-only.cjs` } });
    const { id } = await world.run("return 1;");

    assert.deepEqual([await runIds(), existsSync(join(world.root, ".git", "pi-lanes-id"))], [[id], false]);
  });

  it("leave no trace in a checkout that was only asked about", async () => {
    const before = readdirSync(join(world.root, ".git"));
    for (const command of ["status", "handoffs", "missions", "clean"]) await world.json(command);

    assert.deepEqual(readdirSync(join(world.root, ".git")), before);
    assert.equal(existsSync(locateProject(world.root, world.env).store), false);
  });
});
