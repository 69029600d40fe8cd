import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { agentFile as agent, eachWithAgentFiles } from "../support/agent-files.js";
import { writeFiles } from "../support/world.js";

describe("agents", () => {
  const home = eachWithAgentFiles();
  const { load } = home;

  it("keep restrictions that were written for other tools, and accept false in an override", async () => {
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

  it("keep a restriction in any spelling, and report an indented one", async () => {
    const spellings = [
      "Tools: read",
      "allowed-tools: Read",
      "tools\u00a0: read",
      "tools：read",
      "tools:\u00a0read",
      "tools: read, bash\nread_Only: true",
    ];
    const files = [...spellings, " tools: read", "\u00a0tools: read"].map((line, index) => [
      `user/agents/a${index}.md`,
      agent(`description: d\n${line}`),
    ]);
    const catalog = await load(Object.fromEntries(files));

    for (const index of spellings.keys())
      assert.deepEqual(catalog.resolve(`a${index}`).profile.tools, ["read"]);
    assert.deepEqual(
      catalog.problems.map(({ message }) => /line 3: this field is indented/.test(message)),
      [true, true],
    );
  });

  it("are not read from a device, or past the limit of their frontmatter", async () => {
    writeFiles(home.folder, { "project/.pi/agents/long.md": agent(`description: ${'"a" '.repeat(50_000)}`) });
    symlinkSync("/dev/zero", join(home.folder, "project/.pi/agents/zero.md"));
    const { problems } = await load({});
    assert.match(problems.map(({ message }) => message).join(), /limit of 64 KiB.*a pipe or a device/);
  });

  it("include six packaged agents", async () => {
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
    "bare carriage returns": clean.replaceAll("\n", "\r"),
    "blank lines first": `\n\n${clean}`,
    "an unquoted description": agent("description: Use when: a #1 bug\ntools: read, bash"),
    "a description over two lines": agent("description: Use when:\n  a #1 bug\ntools: read, bash"),
    "a folded description": agent("description: >-\n  Use when: a #1 bug\ntools: read, bash"),
    "tools in brackets, capitalised": clean.replace("read, bash", "[Read, Bash]"),
    "tools quoted one by one": clean.replace("read, bash", '"read", "bash"'),
    "a list indented with tabs": clean.replace(" read, bash", "\n\t- read\n\t- bash"),
    "no space after a colon": clean.replace("tools: ", "tools:"),
    "a comment, and prose in a field for another tool": clean.replace(
      "bash",
      "bash # no more\nwhen: Use for: all",
    ),
    "a space before a colon": clean.replace("tools:", "tools :"),
    "a quoted name": clean.replace("tools:", '"tools":'),
    "a field given twice": clean.replace("tools:", "tools: ls\ntools:"),
    "empty fields": clean.replace("bash", 'bash\nthinking: ""\noutput: ""'),
    "a field for another tool that is not YAML": clean.replace("bash", "bash\nwhen: {{x}} y"),
    "examples after the description": agent(
      'description: Use when:\na #1 bug\nContext: It broke\nuser: "Fix it" she said\n</example>\nuser: again\ntools: read, bash',
    ),
    "tools as a block list": clean.replace(" read, bash", "\n  - read\n  - bash"),
  };

  for (const [spelling, text] of Object.entries(spellings)) {
    it(`load the same with ${spelling}`, async () => {
      const catalog = await load({ "user/agents/deep/mine.md": text });

      assert.deepEqual(catalog.summaries().at(-1), {
        name: "mine",
        description: "Use when: a #1 bug",
        source: "user",
        file: join(home.folder, "user/agents/deep/mine.md"),
        aliases: [],
        model: undefined,
        tools: ["read", "bash"],
      });
      assert.equal(catalog.resolve("mine").profile.systemPrompt.text, "Prompt.");
    });
  }

  it("of a project win by name, but only once it is trusted", async () => {
    const files = {
      "project/.pi/agents/scout.md": agent("tools: ls"),
      "project/.agents/own.md": agent("aliases: coder"),
    };
    assert.deepEqual((await load(files)).resolve("scout").profile.tools, ["ls"]);

    const untrusted = await load(files, false);
    assert.ok(untrusted.resolve("scout").profile.tools.includes("read"));
    assert.equal(untrusted.resolve("coder").profile.name, "worker");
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

  it("with a broken file do not affect others, and no agent with more rights replaces them", async () => {
    const catalog = await load({
      "user/agents/worker.md": agent("name: worker\ncolor: [red]\n  tools: read"),
    });

    assert.throws(() => catalog.resolve("worker"), /worker\.md.*line 4/);
    assert.equal(catalog.resolve("scout").profile.name, "scout");
  });

  it("report each broken file once, with its line, and load the rest", async () => {
    const catalog = await load({
      "user/agents/a.md": agent("name: a\nthinking: deeply"),
      "user/agents/b.md": "---\nname: b\n\nNo end.",
      "user/agents/c.md": agent("tools: +codemode"),
      "user/agents/d.md": agent("name: reviewer\ntools: [read"),
      "user/agents/fine.md": agent("color: red"),
      "user/agents/README.md": "Not an agent.",
      "user/agents/old.chain.md": agent("tools: ["),
      "project/.agents/skills/x/SKILL.md": agent("name: x"),
    });

    assert.deepEqual(
      catalog.problems.map(({ file, message }) => [file.at(-4), /line \d+/.exec(message)?.[0]]),
      [
        ["a", "line 3"],
        ["b", "line 1"],
        ["c", "line 2"],
        ["d", "line 4"],
      ],
    );
    assert.equal(catalog.resolve("fine").profile.name, "fine");
    assert.throws(() => catalog.resolve("reviewer"), /d\.md/);
    assert.throws(() => catalog.resolve("x"), /There is no agent "x"/);
  });

  it("are found wherever pi-subagents looks, and not where it is told not to", async () => {
    const catalog = await load({
      ".agents/worker.md": agent("tools: read"),
      ".agents/plugins/foreign.md": agent("tools: read"),
      "flows/one/agents/scanned.md": agent("tools: read"),
      "user/settings.json": {
        subagents: {
          agentScanDirs: ["~/flows/*/agents"],
          agentExcludeDirs: ["../.agents/plugins"],
          disableBuiltins: true,
        },
      },
    });

    assert.deepEqual(
      catalog.summaries().map(({ name, tools }) => [name, tools]),
      [
        ["scanned", ["read"]],
        ["worker", ["read"]],
      ],
    );
  });

  it("follow pi-subagents' permissions, and its overrides by provider", async () => {
    const catalog = await load({
      "user/agents/free.md": agent("tools: all\npermission:\n  write: allow"),
      "user/extensions/subagent/config.json": { permissions: { rules: { write: "deny", edit: "ask" } } },
      "user/settings.json": {
        defaultProvider: "work",
        subagents: {
          disableThinking: true,
          agentOverridesByProvider: { work: { worker: { model: "a" } }, home: { worker: { model: "b" } } },
        },
      },
    });
    const [worker, free] = ["worker", "free"].map((name) => catalog.resolve(name));

    assert.deepEqual(
      [worker.profile.excludeTools, worker.profile.thinking, worker.model],
      [["write", "edit"], undefined, "a"],
    );
    assert.deepEqual([free.profile.tools, free.profile.excludeTools], [undefined, ["edit"]]);
  });

  it("take an alias over from a packaged agent, but cannot share an alias", async () => {
    const catalog = await load({
      "user/agents/a.md": agent("aliases: coder, both"),
      "user/agents/b.md": agent("aliases: both"),
    });

    assert.equal(catalog.resolve("coder").profile.name, "a");
    assert.throws(() => catalog.resolve("both"), /alias of both "a" .* and "b"/);
  });

  it("are found through links, even ones that loop", async () => {
    writeFiles(home.folder, { "shared/linked.md": agent("tools: ls"), "user/agents/keep": "" });
    symlinkSync(join(home.folder, "shared"), join(home.folder, "user/agents/shared"));
    symlinkSync(join(home.folder, "user/agents"), join(home.folder, "shared/back"));

    assert.deepEqual((await load({})).resolve("linked").profile.tools, ["ls"]);
  });

  it("take every field of a full pi-subagents file", async () => {
    const fields = `name: scout
package: code-analysis
aliases: explorer, code-scout
tools: read, watchdog_diff, mcp:my-docs/get-item, mcp:chrome, ./tools/search.ts
permission:
  edit: ask
  write: allow
extensions:
skills: safe-bash, checklist
skillPath: ./skills
output: context.md
outputSchema: '{"type":"object"}'
defaultReads: context.md
timeoutMs: 900000
toolBudget: {"hard":5}
acceptance: {"level":"none","reason":"a lookup"}
memory: { scope: project }`;
    const catalog = await load({
      "user/agents/full.md": agent(fields),
      "user/settings.json": { subagents: { defaultModel: "small" } },
    });
    const { profile, options, ...defaults } = catalog.resolve("explorer");

    assert.equal(profile.name, "code-analysis.scout");
    assert.deepEqual(profile.tools, ["read", "show_diff", "mcp__my_docs__get_item", "mcp__chrome__*"]);
    assert.deepEqual(profile.excludeTools, ["edit"]);
    assert.deepEqual(
      [profile.extensions, profile.extraExtensions],
      [[], [join(home.folder, "user/agents/tools/search.ts")]],
    );
    assert.deepEqual(JSON.parse(JSON.stringify({ ...options, ...defaults })), {
      skills: ["safe-bash", "checklist"],
      timeoutMs: 900000,
      toolBudget: { hard: 5 },
      outputSchema: { type: "object" },
      interactive: false,
      model: "small",
      hasPackagedPrompt: false,
      prefersFork: false,
      reads: ["context.md"],
      output: "context.md",
    });
  });
});
