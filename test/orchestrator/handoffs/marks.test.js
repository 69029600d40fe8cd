import assert from "node:assert/strict";
import { judge } from "../../../src/orchestrator/state/handoff-marks.ts";

const work = (tree, more) => ({ by: "work", tree, isFinished: true, isWork: true, ...more });
const failed = (tree, more) => work(tree, { isFinished: false, ...more });
const review = (tree, verdict, more) => ({
  by: "review",
  tree,
  isFinished: true,
  isWork: false,
  verdict,
  ...more,
});

/** Each has the findings in order, the handoff's tree now, and its mark. A caution is in brackets. */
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
    [work("a"), review("a", "blocked"), work("a")],
    "a",
    "blocked by review",
  ],
  [
    "a block, and then a fix",
    [work("a"), review("a", "blocked"), work("b")],
    "b",
    "changed since its review, which blocked it",
  ],
  ["a block, a fix and an approval", [review("a", "blocked"), work("b"), review("b", "ok")], "b", ""],
  [
    "a block, a fix, an approval and a revert",
    [review("a", "blocked"), review("b", "ok"), work("a")],
    "a",
    "blocked by review",
  ],
  ["a block that a later review overrules", [review("a", "blocked"), review("a", "ok")], "a", ""],
  [
    "a block beside an approval",
    [review("a", "blocked"), review("a", "ok", { askedAt: 0 })],
    "a",
    "blocked by review",
  ],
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
    [
      failed("a", { by: "check", gate: "failed", gateCommand: "test" }),
      work("a", { gate: "passed", gateCommand: "lint" }),
    ],
    "a",
    "gate failed",
  ],
  ["an approval, and then an edit", [work("a"), review("a", "ok")], "b", "(changed since its review)"],
  [
    "a failed gate, and then an approval",
    [failed("a", { gate: "failed" }), review("a", "ok")],
    "a",
    "gate failed",
  ],
  [
    "a failed gate that then passes",
    [failed("a", { gate: "failed" }), work("a", { gate: "passed" })],
    "a",
    "",
  ],
  [
    "a failed gate, and then an edit",
    [failed("a", { gate: "failed" })],
    "b",
    "changed since its gate failed",
  ],
  [
    "a passed gate, and then an edit",
    [work("a", { gate: "passed" })],
    "b",
    "(changed since its gate passed)",
  ],
];

describe("the mark on a handoff", () => {
  for (const [history, findings, tree, expected] of table) {
    it(`is "${expected}" after ${history}`, () => {
      const timed = findings.map((finding, index) => ({
        askedAt: 10 * index,
        endedAt: 10 * index + 5,
        ...finding,
      }));
      const { objection, caution } = judge(timed, tree);
      assert.equal(objection ?? (caution ? `(${caution})` : ""), expected);
    });
  }
});
