import assert from "node:assert/strict";
import { cpSync, existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { protocolVersion, version } from "../../src/base/version.ts";
import { say } from "../support/model.js";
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

  it("leaves the host to a client whose own package is gone, since that could start no other", async () => {
    await addSchedule(install("installed", "1"), "--every", "1d");
    const [{ pid }] = world.hosts();
    const packageFolder = join(world.home, "installed");
    rmSync(packageFolder, { recursive: true });

    const lead = world.client({ role: "lead", packageFolder, giveUpMs: 5000 });
    assert.equal((await lead.call("status", { limit: 1 })).host.pid, pid);
  });

  it("ends a host of an older protocol that will not make way, and restarts its children", async () => {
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
