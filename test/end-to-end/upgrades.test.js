import assert from "node:assert/strict";
import { cpSync, existsSync, globSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { protocolVersion, version } from "../../src/base/version.ts";
import { doSampleWork, sampleSettings, userJson } from "../fixtures/sample-work.js";
import { restoreStore } from "../fixtures/saved-store.js";
import { lastSaid, say } from "../support/model.js";
import { eventually, isAlive } from "../support/processes.js";
import { eachInWorld, headless, repository, writeFiles } from "../support/world.js";

describe("an upgrade", () => {
  let world;
  eachInWorld((given) => {
    world = given;
    // The packages of these tests must not be listed in the copy that all other worlds share.
    rmSync(join(dirname(world.store), "runtime"));
  }, headless);

  /** Builds a package from today's source with some text replaced, and returns a way to run its command. */
  async function build(name, edits) {
    const folder = join(world.home, name);
    for (const part of ["src", "demo", "resources", "scripts/build.js", "package.json", "tsconfig.json"])
      cpSync(join(repository, part), join(folder, part), { recursive: true });
    symlinkSync(join(repository, "node_modules"), join(folder, "node_modules"));

    for (const [file, from, to] of edits) {
      const text = readFileSync(join(folder, file), "utf8");
      assert.ok(text.includes(from), `${file} has no "${from}"`);
      writeFileSync(join(folder, file), text.replace(from, to));
    }
    await execa(process.execPath, [join(folder, "scripts", "build.js")]);
    return commandOf(folder);
  }

  /** Installs a copy of today's package under a build id of its own. */
  function install(name, buildId) {
    const folder = join(world.home, name);
    for (const part of ["dist", "resources"])
      cpSync(join(repository, part), join(folder, part), { recursive: true });
    writeFiles(folder, { "dist/build-id": `${version}-${buildId}` });
    return commandOf(folder);
  }

  function commandOf(folder) {
    return (...args) => {
      world.command = [process.execPath, join(folder, "dist", "cli.cjs")];
      return world.json(...args);
    };
  }

  const current = commandOf(repository);
  const hostOf = async (command) => (await command("status")).host.pid;
  const addSchedule = (command, ...when) => command("schedule", "add", world.script("return 1;"), ...when);

  /** Checks that all of the sample work is there, and finishes it. Returns the child "late", and the tasks paid for. */
  async function finishSampleWork() {
    const requestsBefore = world.model.requests.length;
    world.model.on("asking", (request) => say(lastSaid(request).includes("Call it Basket") ? "Basket" : "?"));

    const { runs, notices } = await current("status");
    const [snapshot, interrupted, , , finished] = runs.map(({ id }) => id);
    assert.deepEqual([runs.length, notices], [5, []]);
    assert.deepEqual((await current("missions")).at(-1).state, { round: userJson });
    assert.deepEqual((await current("schedule", "list"))[0].args, { task: "weekly" });
    assert.equal((await current("leads"))[0].duty, "standing");

    const [question] = await current("questions");
    assert.equal(question.message, "Which name?");
    await current("answer", question.id, "Call it Basket");
    const { result, children } = await current("wait", interrupted);
    assert.deepEqual(result, ["did finished", "did editing", "Basket", "did late"]);
    assert.equal((await current("wait", snapshot)).result, "did snapshot");

    const changedFiles = async (...handoff) =>
      (await world.cli("diff", ...handoff)).stdout.match(/(?<=^\+\+\+ b\/).*/gm);
    assert.deepEqual(await changedFiles(interrupted, "editing"), ["editing.txt"]);
    assert.deepEqual(await changedFiles(snapshot, "main"), ["snapshot.txt"]);

    // The check of the merge train has been waiting for this file.
    writeFiles(world.home, { go: "" });
    await eventually("the train has been applied", () => existsSync(join(world.root, "docs.txt")));
    for (const files of [["docs.txt"], ["api.txt"]]) assert.deepEqual((await current("undo")).files, files);
    assert.equal(await world.git("status", "--porcelain"), "");

    const retry = await current("retry", finished);
    assert.deepEqual(
      retry.children.map(({ reusedFrom }) => reusedFrom),
      Array(7).fill(finished),
    );
    assert.deepEqual((await current("apply", finished, "docs")).files, ["docs.txt"]);

    const paidFor = world.model.requests.slice(requestsBefore).map(({ task }) => task.split(/\s/)[0]);
    return { late: children.at(-1), paidFor: paidFor.sort() };
  }

  it("from 0.1.0 keeps all of a store, and pays only for the children that had not answered", async () => {
    world.configure({ lanes: sampleSettings });
    await restoreStore(world, 2);
    const [report] = globSync(join(world.store, "runs", "*", "children", "late-*", "attempt-1.json"));
    const { usage } = JSON.parse(readFileSync(report, "utf8"));

    const { late, paidFor } = await finishSampleWork();
    assert.deepEqual(paidFor, ["asking", "editing", "snapshot"]);
    assert.deepEqual([late.attempt, late.usage, usage.tokens > 0], [1, usage, true]);
  });

  // This needs a build of an earlier release, so it runs only when `RELEASE_FOLDER` names one.
  if (process.env.RELEASE_FOLDER) {
    it("from a release whose host is still running restarts only the unfinished children", async () => {
      world.configure({ lanes: sampleSettings });
      await doSampleWork(world, process.env.RELEASE_FOLDER);

      assert.deepEqual((await finishSampleWork()).paidFor, ["asking", "editing", "late", "snapshot"]);
    });
  }

  it("replaces the host of an older version, which then does not replace the newer", async () => {
    const older = await build("older", [["package.json", `"version": "${version}"`, '"version": "0.0.1"']]);
    await addSchedule(older, "--every", "1d");
    const first = await hostOf(older);

    const second = await hostOf(current);
    assert.notEqual(second, first);
    assert.deepEqual([await hostOf(older), await hostOf(current)], [second, second]);
    assert.equal((await current("schedule", "list"))[0].state, "active");
  });

  it("replaces a host of the same version only once its package holds another build", async () => {
    const [one, other] = [install("one", "1"), install("other", "2")];
    await addSchedule(one, "--every", "1d");
    const first = await hostOf(one);
    assert.equal(await hostOf(other), first);

    install("one", "3");
    const second = await hostOf(one);
    assert.notEqual(second, first);
    assert.deepEqual([await hostOf(other), await hostOf(one)], [second, second]);
  });

  it("keeps the host when the client's own package is gone, since that client could start no other host", async () => {
    await addSchedule(install("installed", "1"), "--every", "1d");
    const [{ pid }] = world.hosts();
    const packageFolder = join(world.home, "installed");
    rmSync(packageFolder, { recursive: true });

    const lead = world.client({ role: "lead", packageFolder, giveUpMs: 5000 });
    assert.equal((await lead.call("status", { limit: 1 })).host.pid, pid);
  });

  it("ends a host of an older protocol that refuses to be replaced, and restarts its children", async () => {
    const older = await build("older", [
      ["src/base/version.ts", `protocolVersion = ${protocolVersion}`, "protocolVersion = 1"],
      ["src/orchestrator/server/connection-handlers.ts", "&& client.replacement &&", "&& false &&"],
    ]);
    const gates = ["tmux", "headless"].map((task) => world.model.hold(task, say("lost"), say(`did ${task}`)));
    const script = `return (await runs.all(["tmux", "headless"].map((key) =>
      ({ key, agent: "scout", task: key, backend: key })))).map(({ output }) => output);`;
    const { id } = await older("run", world.script(script), "--detach");
    await Promise.all(gates.map(({ reached }) => reached));

    const { result, children } = await current("wait", id);
    assert.deepEqual(result, ["did tmux", "did headless"]);
    assert.deepEqual(
      children.map(({ attempt }) => attempt),
      [2, 2],
    );
  });

  it("or an uninstall that removes the package leaves no host to fire its schedules", async () => {
    const installed = install("installed", "1");
    await addSchedule(installed, "--at", "+2s");
    const [{ pid }] = world.hosts();
    rmSync(join(world.home, "installed"), { recursive: true });

    await eventually("the host has gone", () => !isAlive(pid));
    const log = readFileSync(join(world.store, "host.log"), "utf8");
    assert.match(log, /has been uninstalled/);
    assert.equal(existsSync(join(world.store, "runs")), false);

    // The schedule itself is kept.
    await eventually(
      "a new installation has run it",
      async () => (await current("status")).runs.length === 1,
    );
  });
});
