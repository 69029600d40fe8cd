import assert from "node:assert/strict";
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { connect } from "node:net";
import { dirname, join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { execa } from "execa";
import { say, write } from "../support/model.js";
import { eventually, isAlive, signal } from "../support/processes.js";
import { eachInWorld, headless, writeFiles } from "../support/world.js";

describe("the store and its host", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

  it("sets a damaged journal aside, says so from then on, and keeps the worktrees", async () => {
    world.model.on("task", write("work.txt", "precious"), say("done"));
    const { children } = await world.json("run", "--agent", "worker", "--task", "task", "--worktree");
    await world.killEverything();

    const garbage = "ruined ".repeat(1000);
    for (const name of ["journal.db", "journal.db-wal"]) writeFileSync(join(world.store, name), garbage);

    const { exitCode, stderr } = await world.cli("status");
    assert.equal(exitCode, 1);
    assert.match(stderr, /journal of this project is damaged.*set aside/);

    const setAside = readdirSync(world.store).find((name) => /^damaged.*db$/.test(name));
    assert.equal(readFileSync(join(world.store, setAside), "utf8"), garbage);
    assert.match((await world.cli("status")).stdout, /^Earlier runs are not listed/);
    assert.equal(readFileSync(join(children[0].cwd, "work.txt"), "utf8"), "precious");
    assert.ok(existsSync(children[0].sessionFile));
  });

  it("puts only a run with a bad row in quarantine, and its retry can still be read and retried", async () => {
    world.model.on("task", write("work.txt", "precious"), say("done"));
    const bad = await world.json("run", "--agent", "worker", "--task", "task", "--worktree");
    const retry = await world.json("retry", bad.id);
    await world.killEverything();
    await world.editJournal(
      `UPDATE entries SET entry = '{"type":"run.ended","receiptPath":5}' WHERE seq = 2`,
    );

    const { runs, notices } = await world.json("status");
    assert.deepEqual(
      runs.map(({ id }) => id),
      [retry.id],
    );
    assert.match(notices.join(), new RegExp(`run ${bad.id} is in quarantine`));
    assert.match(readFileSync(join(world.store, "host.log"), "utf8"), /Row 2 .*receiptPath/);
    assert.equal((await world.json("status", bad.id)).error.code, "record_damaged");
    assert.equal((await world.json("status", retry.id)).result, "done");
    assert.equal((await world.json("retry", retry.id)).state, "complete");

    await world.json("clean");
    assert.deepEqual((await world.json("status")).notices, []);
    assert.equal(readFileSync(join(bad.children[0].cwd, "work.txt"), "utf8"), "precious");
  });

  it("stops the child of a run that goes into quarantine, and lets other runs finish", async () => {
    const gates = ["bad", "good"].map((task) => world.model.hold(task));
    const start = (task) => world.json("run", "--agent", "scout", "--task", task, "--detach");
    const [bad, good] = [await start("bad"), await start("good")];
    await Promise.all(gates.map(({ reached }) => reached));

    // The children would start the next host while the row is being changed.
    const [pool] = world.warmProcesses("pool");
    signal(pool.pid, "SIGSTOP");
    await world.killHost();
    await world.editJournal(`INSERT INTO entries (run, at, entry) VALUES ('${bad.id}', 1, '{{')`);
    signal(pool.pid, "SIGCONT");

    gates[1].open();
    const { result, children } = await world.json("wait", good.id);
    assert.deepEqual([result, children[0].attempt], ["did good", 1]);
    await eventually("the pool has no child left", () => !isAlive(pool.pid));
  });

  it("refuses the store of a newer version, and leaves it as it is", async () => {
    mkdirSync(world.store, { recursive: true });
    const file = join(world.store, "journal.db");
    const database = new DatabaseSync(file);
    database.exec("PRAGMA user_version = 99");
    database.close();
    const before = readFileSync(file);

    assert.equal((await world.json("run", "two-features")).error.code, "store_newer");
    assert.deepEqual(readFileSync(file), before);
  });

  it("refuses a store that cannot be written", async () => {
    writeFiles(world.home, { file: "" });
    const { error } = await world.json("run", "two-features", {
      env: { PI_LANES_HOME: join(world.home, "file", "lanes") },
    });

    assert.equal(error.code, "store_unwritable");
    assert.match(error.message, /Cannot write to the store in .*file\/lanes/);
  });

  it("pauses a run while the disk takes no writes, and then continues with nothing lost", async function () {
    if (process.platform !== "linux") this.skip();

    // The limit below sends a signal that a full disk would not send, so the host must ignore it.
    writeFiles(world.home, { "calm.cjs": 'process.on("SIGXFSZ", () => {});' });
    await world.serve({ env: { NODE_OPTIONS: `--require ${world.home}/calm.cjs` } });

    const gate = world.model.hold("first");
    const id = await world.start(`
      const a = await runs.run("a", { agent: "scout", task: "first" });
      return [a.output, (await runs.run("b", { agent: "scout", task: "second" })).output];`);
    await gate.reached;

    // With this limit on the size of its files, the host's writes fail as they would on a full disk.
    const limitFiles = (size) => execa("prlimit", ["--pid", world.hosts()[0].pid, `--fsize=${size}:`]);
    await limitFiles(1);
    gate.open();

    const paused = await world.until(id, ({ state }) => state === "paused");
    assert.match(paused.notices.join(), /Cannot write to the store.*Free some disk space/);
    assert.equal((await world.json("stop", id)).error.code, "store_unwritable");

    await limitFiles("unlimited");
    const { result, notices } = await world.json("wait", id);
    assert.deepEqual([result, notices, world.model.requests.length], [["did first", "did second"], [], 2]);
  });

  it("keeps its socket private, and survives clients that are out of date or send invalid data", async () => {
    const serve = await world.serve();
    const client = world.client();
    await client.connect();

    const socket = readFileSync(join(world.store, "host-address"), "utf8");
    assert.equal(statSync(dirname(socket)).mode & 0o077, 0);
    await new Promise((resolve) =>
      connect(socket).on("close", resolve).end("Content-Length: 3\r\n\r\n{{{").resume(),
    );

    const endless = connect(socket).on("error", () => {});
    endless.write(`Content-Length: ${2 ** 32}\r\n\r\n${" ".repeat(17 * 2 ** 20)}`);
    await new Promise((resolve) => endless.on("close", resolve).resume());
    await assert.rejects(client.call("run.get", { run: "x".repeat(17 * 2 ** 20) }), /limit of 16 MiB/);

    // A client never sends its environment to a socket that another user could have made.
    symlinkSync(socket, join(world.root, "open.host"));
    chmodSync(world.root, 0o755);
    writeFiles(world.home, { "elsewhere/host-address": join(world.root, "open.host") });
    const wary = world.client({ store: join(world.home, "elsewhere"), giveUpMs: 200 });
    await assert.rejects(wary.connect(), { code: "host_unreachable" });

    const hello = (protocol) => client.call("hello", { protocol, version: "9.9.9", role: "command" });
    await assert.rejects(hello(0), { code: "version_mismatch", message: /Update the pi-lanes package/ });
    await assert.rejects(hello(99), { code: "version_mismatch", message: /Update "pi-lanes serve"/ });
    await assert.rejects(client.call("run.get", { run: 5 }), { code: "bad_input" });
    assert.equal((await client.call("status", { limit: 1 })).host.pid, serve.pid);
  });

  it("forgets old runs and unused copies of itself when a run ends", async () => {
    const monthAgo = Date.now() - 31 * 24 * 60 * 60 * 1000;
    const old = await world.run("return 1;");
    await eventually("the host has gone", () => world.hosts().length === 0);
    await world.editJournal(`UPDATE entries SET at = ${monthAgo}`);

    const copy = join(dirname(world.store), "runtime", `0.0.1-${old.id}`);
    mkdirSync(copy);
    utimesSync(copy, new Date(monthAgo), new Date(monthAgo));

    const { id } = await world.run("return 2;");
    await eventually("both are gone", () => !existsSync(old.folder) && !existsSync(copy));
    assert.deepEqual(
      (await world.json("status")).runs.map((run) => run.id),
      [id],
    );
  });

  /** Returns a run whose handoff was discarded 31 days ago. */
  async function oldRunWithWorktree(...flags) {
    world.model.on("task", write("work.txt", "work"), say("done"));
    const run = await world.json("run", "--agent", "worker", "--task", "task", "--worktree", ...flags);
    await world.json("discard", run.id, "main");
    await world.editJournal(`UPDATE entries SET at = at - ${31 * 24 * 60 * 60 * 1000}`);
    return run;
  }

  it("forgets a run that had a worktree after the same time, with its git refs", async () => {
    const old = await oldRunWithWorktree();

    await world.run("return 1;");
    await eventually("the host has gone", () => world.hosts().length === 0);
    assert.equal(existsSync(old.folder), false);
    await world.assertNoTrace();
  });

  it("keeps runs for the retentionDays of a project that is run with --approve", async () => {
    await world.commit({ ".pi/settings.json": { lanes: { retentionDays: 365 } } });
    const old = await oldRunWithWorktree("--approve");

    for (const flags of [["--approve"], []]) {
      await world.run("return 1;", ...flags);
      await eventually("the host has gone", () => world.hosts().length === 0);
    }
    assert.equal((await world.json("clean")).expired, 0);
    assert.equal((await world.json("status", old.id)).children[0].handoff.isExpired, false);
  });

  it("says so when a receipt cannot be written, and invents none", async () => {
    const gate = world.model.hold("look");
    const { id, folder } = await world.json("run", "--agent", "scout", "--task", "look", "--detach");
    mkdirSync(join(folder, "workflow-receipt.json"), { recursive: true });
    gate.open();

    const { state, workflowReceiptPath, notices } = await world.json("wait", id);
    assert.deepEqual([state, workflowReceiptPath], ["complete", undefined]);
    assert.match(notices.join(), /The receipt could not be written/);
  });

  it("shows other tools a run's status, and marks it while it is live", async () => {
    const gate = world.model.hold("look");
    const { id } = await world.json("run", "--agent", "scout", "--task", "look", "--detach");
    const marker = join(world.store, "runs", ".active-runs", id);
    const status = join(world.store, "runs", id, "status.json");
    const shows = (state) =>
      eventually(
        `status.json has the child ${state}`,
        () => existsSync(status) && JSON.parse(readFileSync(status)).children[0]?.state === state,
      );

    await shows("running");
    assert.ok(existsSync(marker));

    gate.open();
    await shows("complete");
    await eventually("the mark is gone", () => !existsSync(marker));
  });
});
