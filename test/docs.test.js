import assert from "node:assert/strict";
import { existsSync, globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { handIn, say } from "./support/model.js";
import { eachInWorld, headless, repository } from "./support/world.js";

const pages = globSync(["*.md", "docs/*.md"], { cwd: repository }).sort();
const read = (page) => readFileSync(join(repository, page), "utf8");

function examplesIn(page, language) {
  const text = read(page);
  return [...text.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, "gms"))].map((found) => ({
    code: found[1],
    place: `${page}:${text.slice(0, found.index).split("\n").length}`,
  }));
}

describe("the docs", () => {
  it("link only to files and headings that exist", () => {
    const anchorsOf = (page) =>
      [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
        title
          .toLowerCase()
          .replace(/[^\w -]/g, "")
          .replaceAll(" ", "-"),
      );
    const links = pages.flatMap((page) =>
      [...read(page).matchAll(/\]\((?!https:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
        page,
        target: path ? join(dirname(page), path) : page,
        anchor,
      })),
    );

    const isBroken = ({ target, anchor }) =>
      !existsSync(join(repository, target)) || (anchor && !anchorsOf(target).includes(anchor));
    assert.notEqual(links.length, 0);
    assert.deepEqual(links.filter(isBroken), []);
  });

  describe("have examples that work:", () => {
    let world;
    eachInWorld((given) => {
      world = given;
      world.model.fallback = ({ task, tools }) =>
        tools.includes("structured_output") ? handIn({ verdict: "ok", files: [] }) : say(`did ${task}`);
    }, headless);

    for (const { code, place } of pages.flatMap((page) => examplesIn(page, "js"))) {
      it(`the script at ${place}`, async () => {
        const { state, error, notices, children } = await world.run(code);

        assert.deepEqual([state, error, notices], ["complete", undefined, []]);
        assert.deepEqual(
          children.filter((child) => child.state !== "complete"),
          [],
        );
      });
    }

    it("the agent, the settings and the template", async () => {
      await world.commit({
        ".pi/agents/auditor.md": examplesIn("docs/agents.md", "md")[0].code,
        ".pi/settings.json": examplesIn("docs/agents.md", "json")[0].code,
        ".pi/prompts/explain.md": examplesIn("docs/workflows.md", "md")[0].code,
      });
      const run = await world.json("run", "explain", "src/basket.js", "--subagent", "auditor", "--approve");

      assert.equal(run.result, "did Explain src/basket.js to a newcomer.");
      assert.match(world.model.requests[0].system, /^You audit code/);
    });
  });
});
