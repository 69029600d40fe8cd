import assert from "node:assert/strict";
import { cpSync, existsSync, readdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { twoFeatures } from "../demo/model/two-features.ts";
import { eachInWorld, repository, writeFiles } from "./support/world.js";

describe("the package", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  });

  /** The source as it stands, as a repository of its own with nothing built or installed. */
  async function freshClone() {
    const clone = join(world.home, "clone");
    const listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
    const files = (await execa("git", listing, { cwd: repository })).stdout.split("\0").slice(0, -1);

    for (const file of files.filter((file) => existsSync(join(repository, file))))
      cpSync(join(repository, file), join(clone, file));
    for (const args of [["init"], ["add", "--all"], ["commit", "--message", "All"]])
      await world.git("-C", clone, ...args);
    return clone;
  }

  // npm builds a package that it installs from git by packing it, so this covers `npm pack` too.
  it("installs from a git URL, and runs the main job with the source gone", async () => {
    const clone = await freshClone();
    const user = join(world.home, "user");
    writeFiles(user, { "package.json": { private: true } });

    // With the real home, for npm's registry and cache.
    const path = `${dirname(process.execPath)}:${process.env.PATH}`;
    const flags = ["--prefer-offline", "--no-audit", "--no-fund"];
    await execa("npm", ["install", ...flags, `git+file://${clone}`], { cwd: user, env: { PATH: path } });
    rmSync(clone, { recursive: true });

    const installed = readdirSync(join(user, "node_modules")).filter((name) => !name.startsWith("."));
    assert.deepEqual(installed, ["pi-lanes"]);

    rmSync(join(dirname(world.store), "runtime"));
    world.command = [join(user, "node_modules", ".bin", "pi-lanes")];
    world.model.fallback = twoFeatures;
    assert.match((await world.json("run", "two-features")).result, /I read 2 patches/);
  });
});
