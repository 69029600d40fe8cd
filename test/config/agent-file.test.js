import assert from "node:assert/strict";
import { mkdirSync, symlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { agentFile, eachWithAgentFiles } from "../support/agent-files.js";

describe("a file that is meant to replace the packaged worker", () => {
  const home = eachWithAgentFiles();
  const { load } = home;
  const readOnly = agentFile("tools: read");
  const named = agentFile("name: worker\ntools: read");
  const reportedFiles = ({ problems }) => problems.map(({ file }) => basename(file));

  function link(path, target) {
    mkdirSync(dirname(join(home.folder, path)), { recursive: true });
    symlinkSync(join(home.folder, target), join(home.folder, path));
  }

  const loaded = {
    "a comment above its frontmatter": ["worker.md", `<!-- Ours.\nKeep it. -->\n\n${readOnly}`],
    "invisible characters above its frontmatter": ["worker.md", `\ufeff\ufeff\n\u200b\u2060${readOnly}`],
    "the extension .MD": ["worker.MD", readOnly],
    "the extension .markdown": ["worker.markdown", readOnly],
  };

  for (const [form, [file, text]] of Object.entries(loaded)) {
    it(`is loaded with ${form}`, async () => {
      const catalog = await load({ [`user/agents/${file}`]: text });

      assert.deepEqual(catalog.resolve("worker").profile.tools, ["read"]);
      assert.deepEqual(catalog.problems, []);
    });
  }

  const reported = {
    "a title above its frontmatter": ["careful.md", `# Worker\n\n${named}`, /line 4: this field is not in/],
    "+++ fences": ["careful.md", '+++\nname = "worker"\ntools = ["read"]\n+++\nPrompt.', /line 2/],
    "---- fences": ["careful.md", named.replaceAll("---", "----"), /line 2/],
    "dashes from a word processor": ["careful.md", named.replaceAll("---", "—"), /line 2/],
    "no opening fence": ["careful.md", named.slice(4), /line 1/],
    "a code fence around it": ["careful.md", `\`\`\`markdown\n${named}\`\`\`\n`, /line 3/],
    "a second frontmatter above its own": ["careful.md", `---\ntags: [ai]\n---\n${named}`, /line 5/],
    "a fault, and a comment after its name": [
      "careful.md",
      agentFile("Name: worker # ours\ntools: ["),
      /line/,
    ],
    "a fault, and another name in its prompt": [
      "worker.md",
      agentFile("tools: [", "name: example"),
      /is broken/,
    ],
    "no frontmatter": ["worker.md", "Only read.", /does not start with frontmatter/],
    "no content": ["worker.md", "", /does not start with frontmatter/],
    "the extension .md.txt": ["worker.md.txt", readOnly, /does not end in "\.md"/],
    "the extension .txt and a name field": ["careful.txt", named, /does not end in "\.md"/],
    "a capital in its name": ["Worker.md", readOnly, /Give it "name: worker"/],
    "the extension .agent.md": ["worker.agent.md", readOnly, /Give it "name: worker"/],
    "a capital in its name, in UTF-16": [
      "Worker.md",
      Buffer.from(`\ufeff${readOnly}`, "utf16le"),
      /Worker\.md/,
    ],
  };

  for (const [form, [file, text, message]] of Object.entries(reported)) {
    it(`is reported with ${form}, and no other worker runs`, async () => {
      const catalog = await load({ [`user/agents/${file}`]: text });

      assert.throws(() => catalog.resolve("worker"), message);
      assert.throws(() => catalog.resolve("coder"));
      assert.deepEqual([...new Set(reportedFiles(catalog))], [file]);
      assert.equal(catalog.resolve("scout").profile.name, "scout");
    });
  }

  it("keeps its alias when it is broken", async () => {
    const catalog = await load({
      "user/agents/careful.md": agentFile("aliases: coder\ntools: ["),
      "user/agents/developer.md": "Only read.",
    });

    assert.throws(() => catalog.resolve("coder"), /careful\.md/);
    assert.throws(() => catalog.resolve("developer"), /developer\.md/);
    assert.equal(catalog.resolve("worker").profile.name, "worker");
  });

  it("is reported when it is a link to nothing", async () => {
    link("user/agents/worker.MD", "gone.md");
    const catalog = await load({});
    assert.throws(() => catalog.resolve("worker"), /there is no such file/);
  });

  for (const [form, path, target] of [
    ["a link to nothing", "user/agents", "gone"],
    ["a subfolder that is a link to nothing", "user/agents/team", "gone"],
    ["a subfolder that cannot be opened", "user/agents/team", "user/agents/team"],
  ]) {
    it(`may be in ${form}, so only later agents run`, async () => {
      link(path, target);
      const catalog = await load({ "project/.pi/agents/scout.md": readOnly });

      assert.throws(() => catalog.resolve("worker"), /cannot be read.*agentExcludeDirs/);
      assert.deepEqual(reportedFiles(catalog), [basename(path)]);
      assert.deepEqual(catalog.resolve("scout").profile.tools, ["read"]);
    });
  }

  it("is not looked for in a broken folder that is excluded", async () => {
    link("user/agents/team", "gone");
    const catalog = await load({
      "user/settings.json": { subagents: { agentExcludeDirs: ["agents/team"] } },
    });

    assert.deepEqual([catalog.resolve("worker").profile.name, catalog.problems], ["worker", []]);
  });

  it("blocks nothing from a project that is not trusted", async () => {
    link("project/.agents", "gone");
    const catalog = await load({ "project/.pi/agents/worker.md": "Only read." }, false);

    assert.ok(catalog.resolve("worker").profile.tools.includes("write"));
  });

  it("is not confused with the notes and backups beside it", async () => {
    const catalog = await load({
      "user/agents/README.md": agentFile("title: Our agents"),
      "user/agents/how-to.md": `# Example\n\n\`\`\`md\n${agentFile("name: scout")}\`\`\`\n`,
      "user/agents/ideas.md": "# Ideas\n\n---\n\nStatus: draft\n\n---\n",
      "user/agents/todo.txt": "name: scout",
      "user/agents/scout.md.bak": readOnly,
      "user/agents/docs/worker.md": "What our worker does.",
      "user/agents/worker.md": readOnly,
    });

    assert.deepEqual(catalog.problems, []);
    assert.deepEqual(
      catalog.summaries().flatMap(({ name, source }) => (source === "user" ? [name] : [])),
      ["worker"],
    );
  });
});
