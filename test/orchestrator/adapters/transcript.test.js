import assert from "node:assert/strict";
import { appendFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { transcriptText } from "../../../src/format/transcript.ts";
import { readTranscript } from "../../../src/orchestrator/adapters/agents/pi/transcript.ts";
import { scratchFolder } from "../../support/world.js";

describe("a transcript", () => {
  let folder;
  beforeEach(() => {
    folder = scratchFolder();
  });
  afterEach(() => rmSync(folder, { recursive: true }));

  const append = (text) => appendFileSync(join(folder, "session"), text);
  const read = (take, after = 0, before) => readTranscript(join(folder, "session"), { take, after, before });
  const entry = (message) => `${JSON.stringify({ type: "message", message })}\n`;
  const line = (content) => entry({ role: "user", content });
  const textsOf = ({ items }) => items.map(({ text }) => text);

  for (const take of ["first", "last"]) {
    it(`continues at a cursor as the file appears and grows (${take})`, async () => {
      let page = await read(take);
      assert.deepEqual(page, { items: [], start: 0, end: 0, hasMore: false });

      for (const added of [["é\u2028", "two"], [], ["three"]]) {
        append(added.map(line).join(""));
        page = await read(take, page.end);
        assert.deepEqual([textsOf(page), page.hasMore], [added, false]);
      }
    });

    it(`returns a torn last line once it is complete, and skips one that stays torn (${take})`, async () => {
      const torn = Buffer.from(line("café"));
      const middleOfLetter = torn.indexOf("é") + 1;
      append(line("one"));
      append(torn.subarray(0, middleOfLetter));
      const first = await read(take);

      append(torn.subarray(middleOfLetter));
      append('{"type":"mess');
      const second = await read(take, first.end);

      append(`\n${line("three")}`);
      const third = await read(take, second.end);
      assert.deepEqual([first, second, third].map(textsOf), [["one"], ["café"], ["three"]]);
    });
  }

  function appendLongSession() {
    const texts = Array.from(
      { length: 200 },
      (_, index) => `${index} ${"é".repeat(index % 7 === 0 ? 90_000 : 5)}`,
    );
    texts[100] = "x".repeat(3 * 2 ** 20);
    append(`${texts.map(line).join("")}{"type":"mess`);
    return texts;
  }

  it("is read from its start in bounded pages, with every entry whole", async () => {
    const texts = appendLongSession();
    const found = [];
    for (let page = { end: 0, hasMore: true }; page.hasMore; ) {
      page = await read("first", page.end);
      assert.ok(page.items.every(({ cursor }) => cursor - page.start <= 2 ** 20 + 1));
      found.push(...textsOf(page));
    }
    assert.deepEqual(found, texts);
  });

  it("is read from its end in bounded pages, which omit only a very large entry", async () => {
    const texts = appendLongSession();
    const found = [];
    for (let page = { hasMore: true }; page.hasMore; ) {
      page = await read("last", 0, page.start);
      assert.ok(page.items.length > 0 && page.items.length <= 60);
      found.unshift(...textsOf(page));
    }
    assert.deepEqual(found, texts.with(100, "An entry of 3 MiB is too large to show."));
  });

  it("holds only the conversation, with its tool calls, results and errors", async () => {
    const call = { type: "toolCall", id: "c", name: "bash", arguments: { command: "ls" } };
    append('{"type":"session"}\n{"type":"custom_message","customType":"pi-lanes","content":"Hurry"}\n');
    append(entry({ role: "assistant", content: [{ type: "text", text: "Looking" }, call] }));
    append(entry({ role: "toolResult", toolCallId: "c", toolName: "bash", isError: true, content: "no" }));
    append(entry({ role: "assistant", errorMessage: "overloaded" }));

    const { items } = await read("first");
    assert.deepEqual((await read("last")).items, items);
    assert.equal(items[2].result.id, items[1].calls[0].id);
    assert.deepEqual(items.map(transcriptText), [
      "── message\nHurry\n\n",
      '── assistant\nLooking\n→ bash {"command":"ls"}\n\n',
      "── bash failed\nno\n\n",
      "── assistant\noverloaded\n\n",
    ]);
  });
});
