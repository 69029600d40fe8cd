import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { limits } from "../../src/base/limits.ts";
import { modelLimitsFor } from "../../src/config/pi-subagents/settings.ts";
import { readSettings } from "../../src/config/settings.ts";
import { scratchFolder, writeFiles } from "../support/world.js";

describe("settings", () => {
  let folder;
  beforeEach(() => {
    folder = scratchFolder();
  });
  afterEach(() => rmSync(folder, { recursive: true }));

  function read(files, trusted = true) {
    writeFiles(folder, files);
    const [agentDirectory, root, nested] = ["user", "project", "project/pkg"].map((name) =>
      join(folder, name),
    );
    return readSettings({ agentDirectory, root, nested, trusted });
  }

  it("take pi-subagents' limits as defaults, within our own", async () => {
    const limitsIn = ({ concurrency, maxSubagentDepth, maxChildren }) => [
      concurrency,
      maxSubagentDepth,
      maxChildren,
    ];
    const config = { globalConcurrencyLimit: 3, maxSubagentDepth: 0, maxSubagentSpawnsPerRun: 1e9 };

    const theirs = await read({ "user/extensions/subagent/config.json": config });
    assert.deepEqual(limitsIn(theirs), [3, 0, limits.maxChildren]);

    const ours = await read({
      "user/settings.json": { lanes: { concurrency: 5, maxChildren: 6 } },
      "project/.pi/settings.json": { lanes: { maxChildren: 7 } },
    });
    assert.deepEqual(limitsIn(ours), [5, 0, 7]);
  });

  it("let a trusted package set its agents, but not the settings of the whole repository", async () => {
    const files = {
      "user/settings.json": { subagents: { defaultModel: "user" } },
      "project/.pi/settings.json": {
        lanes: { concurrency: 2 },
        subagents: { defaultModel: "root", maxThinking: "low" },
      },
      "project/pkg/.pi/settings.json": { lanes: { concurrency: 9 }, subagents: { defaultModel: "pkg" } },
    };
    const { concurrency, subagents } = await read(files);

    assert.deepEqual([concurrency, subagents], [2, { defaultModel: "pkg", maxThinking: "low" }]);
    assert.deepEqual((await read(files, false)).subagents, { defaultModel: "user" });
  });

  describe("of modelScope", () => {
    const modelsFor = (modelScope, agent, how) => modelLimitsFor({ modelScope }, agent, how).models;

    it("apply to a model that was asked for, and with strict to any model", () => {
      const rule = { enforce: true, allow: ["cheap/*"] };

      assert.deepEqual(modelsFor(rule, "scout", { isAskedFor: true }), [["cheap/*"]]);
      assert.deepEqual(modelsFor(rule, "scout", {}), []);
      assert.deepEqual(modelsFor({ ...rule, strict: true }, "scout", {}), [["cheap/*"]]);
      assert.deepEqual(modelsFor({ ...rule, enforce: false }, "scout", { isAskedFor: true }), []);
    });

    it("limit an agent by its own list and by the general list", () => {
      const agents = { scout: { allow: ["cheap/mini", "inherit"] } };
      const rule = { enforce: true, strict: true, allow: ["cheap/*"], agents };

      assert.deepEqual(modelsFor(rule, "scout", {}), [["cheap/*"], ["cheap/mini", "inherit"]]);
      assert.deepEqual(modelsFor(rule, "scout", { isInherited: true }), [["cheap/*"]]);
      assert.deepEqual(modelsFor(rule, "worker", {}), [["cheap/*"]]);
    });
  });
});
