import assert from "node:assert/strict";
import { judge } from "../../../src/orchestrator/state/handoff-marks.ts";

const work = (tree, more) => ({ by: "work", tree, isFinished: true, isWork: true, ...more });
const failed = (tree, more) => work(tree, { isFinished: false, ...more });
const review = (tree, verdict, more) => work(tree, { by: "review", isWork: false, verdict, ...more });
const block = (tree) => review(tree, "blocked");
const ok = (tree, more) => review(tree, "ok", more);
const passedGate = (tree, more) => work(tree, { gate: "passed", ...more });
const failedGate = (tree, more) => failed(tree, { gate: "failed", ...more });

/** Each row has the results in order, the handoff's current tree, and the expected mark. A caution is in brackets. */
const table = [
  ["finished work", [work("a")], "a", ""],
  ["a failure", [failed("a")], "a", "unfinished"],
  ["a failure that the user has edited", [failed("a")], "b", "unfinished"],
  ["a failure that was resumed and finished", [failed("a"), work("a")], "a", ""],
  [
    "a review that was stopped",
    [work("a"), review("a", undefined, { isFinished: false })],
    "a",
    "unfinished: review did not finish",
  ],
  [
    "a block, and then a question to the worker",
    [work("a"), block("a"), work("a")],
    "a",
    "blocked by review",
  ],
  [
    "a block, and then a fix",
    [work("a"), block("a"), work("b")],
    "b",
    "changed since its review, which blocked it",
  ],
  ["a block, a fix and an approval", [block("a"), work("b"), ok("b")], "b", ""],
  ["a block, a fix, an approval and a revert", [block("a"), ok("b"), work("a")], "a", "blocked by review"],
  ["a block that a later review overrules", [block("a"), ok("a")], "a", ""],
  ["a block beside an approval", [block("a"), ok("a", { askedAt: 0 })], "a", "blocked by review"],
  ["a failure, and then a review", [failed("a"), review("a", "needs work")], "a", "unfinished"],
  ["a failure that another child finishes", [failed("a"), work("a", { by: "next" })], "a", ""],
  [
    "a later stage's failure, and then a question to the first",
    [work("a"), failed("b", { by: "more" }), work("b", { isFollowUp: true })],
    "b",
    "unfinished",
  ],
  [
    "a later stage's failed gate, and then the first stage's other gate",
    [failedGate("a", { by: "check", gateCommand: "test" }), passedGate("a", { gateCommand: "lint" })],
    "a",
    "gate failed",
  ],
  ["an approval, and then an edit", [work("a"), ok("a")], "b", "(changed since its review)"],
  ["a failed gate, and then an approval", [failedGate("a"), ok("a")], "a", "gate failed"],
  ["a failed gate that then passes", [failedGate("a"), passedGate("a")], "a", ""],
  ["a failed gate, and then an edit", [failedGate("a")], "b", "changed since its gate failed"],
  ["a passed gate, and then an edit", [passedGate("a")], "b", "(changed since its gate passed)"],
];

describe("the mark on a handoff", () => {
  for (const [history, results, tree, expected] of table) {
    it(`is "${expected}" after ${history}`, () => {
      const timed = results.map((result, index) => ({
        askedAt: 10 * index,
        endedAt: 10 * index + 5,
        ...result,
      }));
      const { objection, caution } = judge(timed, tree);
      assert.equal(objection ?? (caution ? `(${caution})` : ""), expected);
    });
  }
});
