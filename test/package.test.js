import assert from "node:assert/strict";
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { listFiles, PackageManager } from "@vscode/vsce";
import { execa } from "execa";
import { twoFeatures } from "../demo/model/two-features.ts";
import { vsix } from "../scripts/code-server.js";
import { eachInWorld, headless, repository, writeFiles } from "./support/world.js";

describe("the package", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  }, headless);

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

  /** With the real home, for npm's registry and cache. */
  function npm(cwd, ...args) {
    const env = { PATH: `${dirname(process.execPath)}:${process.env.PATH}` };
    return execa("npm", [...args, "--prefer-offline", "--no-audit", "--no-fund"], { cwd, env });
  }

  const sources = {
    "a git URL": (clone) => `git+file://${clone}`,
    async "a tarball"(clone) {
      symlinkSync(join(repository, "node_modules"), join(clone, "node_modules"));
      const { stdout } = await npm(clone, "pack", "--silent", "--pack-destination", world.home);
      return join(world.home, stdout);
    },
  };

  for (const [name, sourceOf] of Object.entries(sources)) {
    it(`installs from ${name}, and runs the main job with the source gone`, async () => {
      const clone = await freshClone();
      const user = join(world.home, "user");
      writeFiles(user, { "package.json": { private: true } });

      await npm(user, "install", await sourceOf(clone));
      rmSync(clone, { recursive: true });

      const installed = readdirSync(join(user, "node_modules")).filter((name) => !name.startsWith("."));
      assert.deepEqual(installed, ["pi-lanes"]);

      rmSync(join(dirname(world.store), "runtime"));
      world.command = [join(user, "node_modules", ".bin", "pi-lanes")];
      world.model.fallback = twoFeatures;
      assert.match((await world.json("run", "two-features")).result, /I read 2 patches/);
    });
  }

  // The suites in `views/` install this file in a fresh profile, and run the main job with it.
  it("is a .vsix of under 3 MB, with its licence, the notices of what it bundles, and no source", async () => {
    const files = await listFiles({ cwd: repository, packageManager: PackageManager.None });
    const notices = readFileSync(join(repository, "dist", "THIRD-PARTY-NOTICES.txt"), "utf8");

    assert.ok(statSync(vsix).size < 3_000_000);
    assert.deepEqual([...new Set(files.map((file) => file.split("/")[0]))].sort(), [
      "CHANGELOG.md",
      "LICENSE",
      "README.md",
      "demo",
      "dist",
      "media",
      "package.json",
      "resources",
    ]);
    assert.ok(files.includes("dist/THIRD-PARTY-NOTICES.txt"));
    for (const name of ["zod", "croner", "quickjs-emscripten-core", "preact", "@vscode/codicons"])
      assert.match(notices, new RegExp(`^${name} \\d`, "m"));
  });
});
