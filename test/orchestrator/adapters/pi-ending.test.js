import assert from "node:assert/strict";
import { appendFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readEnding } from "../../../src/orchestrator/adapters/agents/pi/ending.ts";
import { scratchFolder } from "../../support/world.js";

const entry = (message, id = "x") => ({
  type: "message",
  id,
  timestamp: "2026-01-01T00:00:00.000Z",
  message,
});
const text = (words) => [{ type: "text", text: words }];

const header = { type: "session", version: 3 };
const system = entry({ role: "system", content: "" });
const user = entry({ role: "user", content: "task" });
const answer = (words = "done") => entry({ role: "assistant", content: text(words), stopReason: "stop" });
const calls = (...names) =>
  entry({
    role: "assistant",
    content: names.map((name) => ({ type: "toolCall", id: name, name })),
    stopReason: "toolUse",
  });
const result = (name, words = "ok", isError = false) =>
  entry({ role: "toolResult", toolCallId: name, content: text(words), isError });
const aborted = entry({ role: "assistant", content: [], stopReason: "aborted" });
const error = (errorMessage) =>
  entry({ role: "assistant", content: [], stopReason: "error", errorMessage }, "failed");

const lines = (entries) =>
  entries.map((each) => (typeof each === "string" ? each : `${JSON.stringify(each)}\n`)).join("");
const gist = (ending) =>
  [ending.type, ending.answer?.state, ...(ending.tools ?? [])].filter(Boolean).join(" ");

const table = [
  ["an empty file", [], "unasked"],
  ["a file that is not a session", ["\0\0garbage\n42\nnull\n"], "unasked"],
  ["only a header and a system prompt", [header, system], "unasked"],
  ["a finished turn", [header, user, calls("bash"), result("bash"), answer()], "answered complete"],
  [
    "a finished turn and entries that are not messages",
    [user, answer(), { type: "usage" }, system],
    "answered complete",
  ],
  ["a finished turn and a torn line", [user, answer(), '{"type":"message","mess'], "answered complete"],
  ["an answer larger than the first window", [user, answer("x".repeat(300_000))], "answered complete"],
  ["a message that nobody answered", [user, answer(), user], "interrupted"],
  ["calls without results", [user, calls("read", "bash"), result("read")], "interrupted bash"],
  [
    "a result that the model never read",
    [user, calls("bash"), result("bash", "x".repeat(300_000))],
    "interrupted",
  ],
  ["a tool that failed by itself", [user, calls("bash"), result("bash", "exit 1", true)], "interrupted"],
  [
    "an abort with no witness",
    [user, calls("bash"), result("bash", "Command aborted", true), aborted],
    "interrupted bash",
  ],
  ["an error left by a hang-up", [user, error("Process exited with code 129")], "interrupted"],
  [
    "an error that pi was about to retry",
    [user, error("429"), { type: "context_edit", targetId: "failed" }],
    "interrupted",
  ],
  ["an error that only a live pi can judge", [user, error("529")], "interrupted"],
  ["an answer with no text", [user, answer("")], "interrupted"],
];

describe("the ending of a transcript", () => {
  const folder = scratchFolder();
  const file = join(folder, "session.jsonl");
  after(() => rmSync(folder, { recursive: true }));

  for (const [content, entries, expected] of table) {
    it(`is "${expected}" for ${content}`, async () => {
      writeFileSync(file, lines(entries));
      assert.equal(gist(await readEnding(file, 0)), expected);
    });
  }

  it("never takes the answer to an earlier brief for this one's", async () => {
    const earlier = lines([header, user, answer()]);
    writeFileSync(file, earlier + lines([system]));

    assert.equal(gist(await readEnding(file, earlier.length)), "unasked");
  });

  it("counts a tool that finished as progress, and not a call alone", async () => {
    const progressOf = async (entries) => {
      writeFileSync(file, lines(entries));
      return (await readEnding(file, 0)).progressAt;
    };

    assert.equal(await progressOf([user, calls("bash"), user, calls("bash")]), undefined);
    assert.ok(await progressOf([user, calls("read"), result("read", "x".repeat(300_000)), calls("bash")]));
  });

  it("reads only the end of a file too large to hold", async () => {
    writeFileSync(file, "");
    truncateSync(file, 3 * 2 ** 30);
    appendFileSync(file, `\n${lines([user, answer()])}`);

    assert.equal(gist(await readEnding(file, 0)), "answered complete");
  });
});
