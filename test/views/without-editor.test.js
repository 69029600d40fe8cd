import assert from "node:assert/strict";
import { chmodSync, rmSync } from "node:fs";
import { join } from "node:path";
import { withPiOnPath } from "../../src/platform/usual-places.ts";
import { slotAt } from "../../src/views/authoring/context.ts";
import { scratchFolder, writeFiles } from "../support/world.js";

describe("what the views work out by themselves:", () => {
  let folder;
  beforeEach(() => {
    folder = scratchFolder();
  });
  afterEach(() => rmSync(folder, { recursive: true }));

  it("what may be written at a place in a script", () => {
    const slots = {
      "await runs.l": "member",
      'const a = await runs.run("a", {}); a.': "resultField",
      'runs.run("a", { task: "{", wor': "param",
      "runs.all(keys.map((key) => ({ key, ": "param",
      'runs.lanes([{ key: "a", stages: [{ key: "b" }, { ': "param",
      'runs.lanes([{ key: "a", ': "laneField",
      'runs.run("a", { outputSchema: { ': "name",
      'runs.run("a", {}); const b = { ': "name",
      'runs.run("a", { agent: "sc': "agentName",
      'runs.run("a", { task: "see runs.': "text",
      "// runs.": "text",
    };
    assert.deepEqual(Object.fromEntries(Object.keys(slots).map((text) => [text, slotAt(text).type])), slots);
  });

  it("a PATH on which pi is found with the Node that it was installed with", () => {
    const bin = (version) => join(folder, ".nvm/versions/node", version, "bin");
    const system = join(folder, "system");
    for (const program of [
      join(system, "node"),
      ...["v9.0.0", "v22.1.0"].flatMap((version) => ["node", "pi"].map((name) => join(bin(version), name))),
      join(bin("v24.0.0"), "node"),
    ]) {
      writeFiles("/", { [program]: "" });
      chmodSync(program, 0o755);
    }
    const pathOf = (env) => withPiOnPath({ HOME: folder, ...env }).PATH;

    assert.equal(pathOf({ PATH: system }), `${bin("v22.1.0")}:${system}`);
    assert.equal(
      pathOf({ PATH: system, PI_LANES_PI: join(bin("v9.0.0"), "pi") }),
      `${bin("v9.0.0")}:${system}`,
    );
    assert.equal(pathOf({ PATH: `${system}:${bin("v9.0.0")}` }), `${system}:${bin("v9.0.0")}`);
  });
});
