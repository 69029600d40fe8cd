import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { runTests } from "@vscode/test-electron";
import { twoFeatures } from "../../demo/model/two-features.ts";
import { hasDesktop, tools } from "../../scripts/toolchain.js";
import { Editor } from "../support/editor.js";
import { eachInWorld, repository } from "../support/world.js";

const runner = join(import.meta.dirname, "extension-host", "runner.cjs");

function onDesktop(world) {
  // Whatever is not the scratch home's is unset, so that no real key reaches pi.
  const unset = Object.keys(process.env).filter(
    (name) => !/^(DISPLAY|WAYLAND_DISPLAY|XAUTHORITY)$/.test(name),
  );

  return runTests({
    extensionDevelopmentPath: repository,
    extensionTestsPath: runner,
    extensionTestsEnv: {
      ...Object.fromEntries(unset.map((name) => [name])),
      ...world.env,
      NODE_OPTIONS: undefined,
      VSCODE_CLI: "1",
    },
    launchArgs: [world.root, `--user-data-dir=${join(world.home, "editor")}`],
    cachePath: join(tools, "vscode"),
  });
}

async function inCodeServer(world) {
  const editor = await Editor.serve(world, { install: false });
  const exit = Promise.withResolvers();
  const remote = (path) => `vscode-remote://${new URL(editor.server.url).host}${path}`;

  try {
    await editor.page.exposeFunction("codeAutomationExit", exit.resolve);
    await editor.page.exposeFunction("codeAutomationLog", () => {});
    const payload = { extensionDevelopmentPath: remote(repository), extensionTestsPath: remote(runner) };
    await editor.openWindow({ payload: JSON.stringify(Object.entries(payload)) });
    await exit.promise;
  } finally {
    await editor.close();
  }
}

describe("the suite inside the extension host", () => {
  let world;
  eachInWorld((given) => {
    world = given;
  });

  it("passes", async () => {
    world.model.fallback = twoFeatures;
    await (hasDesktop ? onDesktop(world) : inCodeServer(world));

    const { passes, failures } = JSON.parse(readFileSync(join(world.home, "suite.json"), "utf8"));
    assert.deepEqual(
      failures.map(({ title, err }) => `${title}: ${err.stack}`),
      [],
    );
    assert.ok(passes.length > 0);
  });
});
