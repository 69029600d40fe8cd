import assert from "node:assert/strict";
import { oneLine, plainText } from "../../src/base/text.ts";
import { describeRun } from "../../src/format/runs.ts";

describe("wording", () => {
  it("removes everything that a terminal would act on", () => {
    assert.equal(plainText("a\x1b[2Jb\x1b]0;title\x07c\x9b1m\r\u202ed\te\n"), "abcd\te\n");
    assert.equal(oneLine(" one\n\ttwo three ", 8), "one two…");
  });

  it("names failed children, whatever the script returned", () => {
    const children = [
      { key: "a", state: "failed" },
      { key: "b", state: "complete" },
    ];
    const run = {
      state: "complete",
      children,
      usage: { tokens: 1250, costUsd: 0.5 },
      startedAt: 0,
      endedAt: 61_000,
    };

    assert.equal(describeRun(run, 0), "complete · 1 child failed: a · 1m 1s · 1.3k tokens · $0.50");
  });
});
