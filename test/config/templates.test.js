// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the placeholders of prompt templates
import assert from "node:assert/strict";
import { join } from "node:path";
import { compileTemplate, findTemplates, listTemplates } from "../../src/config/templates.ts";
import { eachOnStage } from "../support/stage.js";
import { writeFiles } from "../support/world.js";

describe("prompt templates", () => {
  const on = eachOnStage();
  const scope = (trusted = true) => ({
    agentDirectory: join(on.stage.store, "user"),
    root: on.stage.store,
    trusted,
  });

  async function compile(files, name, call = { words: [] }) {
    writeFiles(join(on.stage.store, "user", "prompts"), files);
    const templates = await findTemplates(scope());
    return compileTemplate(templates.get(name), templates, call);
  }

  it("substitute arguments as pi does, in a single pass", async () => {
    const text = "$1|$2|$9|$@|$ARGUMENTS|${4:-none}|${1:-none}|${@:2}|${@:2:1}";
    const { args } = await compile({ "t.md": text }, "t", { words: ["$2", "$&", "c"] });

    assert.deepEqual(args.steps[0].parts, ["$2|$&||$2 $& c|$2 $& c|none|$2|$& c|$&"]);
  });

  it("run as a chain, with their text and arguments as data", async () => {
    const words = ['"); throw 1; //', "`${1}`", "{previous}"];
    const files = {
      "both.md": "---\nchain: look -> fix it\n---",
      "look.md": "look $@",
      "fix it.md": "fix <{previous}> $3",
    };
    const { source, args } = await compile(files, "both", { words });

    assert.equal(
      await on.resultOf(source.script, { args }),
      `did fix <did look ${words.join(" ")}> {previous}`,
    );
    assert.deepEqual(on.stage.launched, ["prompt-1-look", "prompt-2-fix-it"]);
  });

  it("load with a byte order mark and CRLF, and accept overrides", async () => {
    const text =
      "\ufeff\r\n---\r\ndescription: Review: all of it\r\nargument-hint: [tag] [branch]\r\nsubagent: reviewer\r\nmodel: big:high\r\nskill: a, b\r\nfork: yes\r\n---\r\nReview\r\n$1";
    const { args } = await compile({ "t.md": text }, "t", {
      words: ["v1"],
      agent: "oracle",
      context: "fresh",
    });

    assert.deepEqual(args.steps, [
      {
        key: "prompt-1-t",
        parts: ["Review\nv1"],
        params: { agent: "oracle", label: "t", model: "big:high", context: "fresh", skill: ["a", "b"] },
      },
    ]);
    assert.deepEqual(
      (await listTemplates(scope())).map(({ description, argumentHint }) => [description, argumentHint]),
      [["Review: all of it", "[tag] [branch]"]],
    );
    assert.equal((await compile({}, "t")).launches[0].context, "fork");
  });

  it("say what is wrong with a chain or a file", async () => {
    await assert.rejects(
      compile({ "c.md": "---\nchain: lok\n---", "look.md": "x" }, "c"),
      /names "lok".*"look"/,
    );
    await assert.rejects(compile({ "c.md": "---\nchain: c\n---" }, "c"), /cannot be a step of another/);
    await assert.rejects(compile({ "c.md": "---\n\nfresh: perhaps\n---\nx" }, "c"), /line 3: fresh/);
    await assert.rejects(compile({ "c.chain.md": "x" }, "c.chain"), /Write a script instead/);
  });

  const review = "---\nsubagent: reviewer\n---\nReview it.";
  const agentsOf = ({ launches }) => launches.map(({ agent }) => agent);

  for (const [form, files] of Object.entries({
    "a comment above the frontmatter": { "t.md": `<!-- Ours -->\n${review}` },
    "a zero-width space above the frontmatter": { "t.md": `\u200b${review}` },
    "the extension .MD": { "t.MD": review },
    "the extension .markdown": { "t.markdown": review },
    "OpenCode's name for the field": { "t.md": review.replace("subagent", "agent") },
    "the field on a chain whose step has none": {
      "t.md": "---\nsubagent: reviewer\nchain: look\n---",
      "look.md": "Look.",
    },
  })) {
    it(`keep their subagent with ${form}`, async () => {
      assert.deepEqual(agentsOf(await compile(files, "t")), ["reviewer"]);
    });
  }

  for (const [form, text, line] of [
    ["a title above the frontmatter", `# Review\n${review}`, 3],
    ["a long text above the frontmatter", `a\nb\nc\nd\ne\n${review}`, 7],
    ["+++ fences", '+++\nsubagent = "reviewer"\n+++\nReview it.', 2],
    ["---- fences", review.replaceAll("---", "----"), 2],
    ["a code fence around the file", `\`\`\`md\n${review}\n\`\`\``, 3],
    ["no fences", "Subagent: reviewer\n\nReview it.", 1],
    ["the field indented under the description", review.replace("subagent", "description: d\n  subagent"), 3],
    ["a chain below a title", "# Both\n---\nchain: a -> b\n---", 3],
  ]) {
    it(`are refused with ${form}, instead of running the delegate`, async () => {
      await assert.rejects(compile({ "t.md": text }, "t"), new RegExp(`t\\.md needs fixing: line ${line}:`));
    });
  }

  it("are not replaced by another template when their file is misnamed", async () => {
    writeFiles(on.stage.store, { ".pi/prompts/t.md.txt": review, ".pi/prompts/U.md": review });

    await assert.rejects(compile({ "t.md": "Write." }, "t"), /t\.md\.txt: its name ends in "\.txt"/);
    assert.deepEqual(agentsOf(await compile({ "u.md": "Write." }, "u")), ["reviewer"]);
  });

  it("need no frontmatter, even with rules and labels in their text", async () => {
    const text =
      "Write a ticket.\n\n---\nDescription: $1\nModel: any\n---\n\nDo not use a subagent: it is slow.";
    assert.deepEqual(agentsOf(await compile({ "t.md": text }, "t")), ["delegate"]);
  });

  it("of a project count only once it is trusted", async () => {
    writeFiles(on.stage.store, { ".pi/prompts/own.md": "x" });

    assert.deepEqual([...(await findTemplates(scope(true))).keys()], ["own"]);
    assert.equal((await findTemplates(scope(false))).size, 0);
  });
});
