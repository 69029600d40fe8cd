import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { Catalog } from "../../../src/orchestrator/agents/catalog.ts";
import { readSettings } from "../../../src/orchestrator/agents/settings.ts";
import { repository, scratchFolder, writeFiles } from "../../support/world.js";

describe("agents", () => {
  let folder;

  beforeEach(() => {
    folder = scratchFolder();
  });
  afterEach(() => rmSync(folder, { recursive: true }));

  async function load(files, trusted = true) {
    writeFiles(folder, files);
    const scope = { agentDirectory: join(folder, "user"), root: join(folder, "project"), trusted };
    return Catalog.load({ folder: repository }, scope, await readSettings(scope));
  }

  const agent = (frontmatter, body = "Prompt.") => `---\n${frontmatter}\n---\n${body}\n`;

  it("keep restrictions that were written for other tools, and take false in an override", async () => {
    const catalog = await load({
      "user/agents/careful.md": agent("tools: Read, Glob, Bash\ndisallowedTools: Bash(rm:*)\nmodel: big"),
      "user/settings.json": {
        subagents: { agentOverrides: { careful: { model: false }, scout: { tools: false } } },
      },
    });
    const { profile, model } = catalog.resolve("careful");

    assert.deepEqual(
      [profile.tools, profile.excludeTools, model],
      [["read", "find", "bash"], ["bash"], undefined],
    );
    assert.deepEqual(catalog.resolve("scout").profile.tools, []);
  });

  it("are packaged six strong", async () => {
    const summaries = (await load({})).summaries();

    assert.deepEqual(
      summaries.map(({ name }) => name),
      ["delegate", "oracle", "researcher", "reviewer", "scout", "worker"],
    );
    assert.deepEqual(
      summaries.filter(({ problem }) => problem),
      [],
    );
  });

  const clean = agent('description: "Use when: a #1 bug"\ntools: read, bash');
  const spellings = {
    "a byte order mark and CRLF": `\ufeff${clean.replaceAll("\n", "\r\n")}`,
    "blank lines first": `\n\n${clean}`,
    "an unquoted description": agent("description: Use when: a #1 bug\ntools: read, bash"),
    "a description over two lines": agent("description: Use when:\n  a #1 bug\ntools: read, bash"),
    "a folded description": agent("description: >-\n  Use when: a #1 bug\ntools: read, bash"),
    "tools in brackets, capitalised": clean.replace("read, bash", "[Read, Bash]"),
    "tools as a block list": clean.replace(" read, bash", "\n  - read\n  - bash"),
  };

  for (const [spelling, text] of Object.entries(spellings)) {
    it(`load the same with ${spelling}`, async () => {
      const catalog = await load({ "user/agents/deep/mine.md": text });

      assert.deepEqual(catalog.summaries().at(-1), {
        name: "mine",
        description: "Use when: a #1 bug",
        source: "user",
        tools: ["read", "bash"],
      });
      assert.equal(catalog.resolve("mine").profile.systemPrompt.text, "Prompt.");
    });
  }

  it("of a project win by name, but only once it is trusted", async () => {
    const files = {
      "project/.pi/agents/scout.md": agent("tools: ls"),
      "project/.agents/own.md": agent("tools: ls"),
    };
    assert.deepEqual((await load(files)).resolve("scout").profile.tools, ["ls"]);

    const untrusted = await load(files, false);
    assert.ok(untrusted.resolve("scout").profile.tools.includes("read"));
    assert.throws(() => untrusted.resolve("own"), /not trusted/);
  });

  it("keep restrictions that were written for other tools, or in settings", async () => {
    const catalog = await load({
      "user/agents/careful.md": agent("tools: read, write\nreadonly: true\ndisallowed_tools: Bash"),
      "user/agents/boxed.md": agent("launcher: sandbox"),
      "user/settings.json": { subagents: { agentOverrides: { worker: { tools: ["read"] } } } },
    });

    assert.deepEqual(catalog.resolve("careful").profile.tools, ["read"]);
    assert.deepEqual(catalog.resolve("careful").profile.excludeTools, ["bash"]);
    assert.deepEqual(catalog.resolve("coder").profile.tools, ["read"]);
    assert.throws(() => catalog.resolve("boxed"), /needs "launcher"/);
  });

  it("with a broken file cost only themselves, and no laxer agent stands in", async () => {
    const catalog = await load({ "user/agents/worker.md": agent("name: worker\ntools: read\ntools: ls") });

    assert.throws(() => catalog.resolve("worker"), /worker\.md.*line 4/);
    assert.equal(catalog.resolve("scout").profile.name, "scout");
  });
});
