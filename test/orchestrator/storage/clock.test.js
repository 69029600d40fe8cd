import assert from "node:assert/strict";
import { initialState, reduceRun } from "../../../src/orchestrator/domain/run-reducer.ts";
import { planOf, specOf } from "../../support/stage.js";

describe("the time that counts against a deadline", () => {
  it("leaves out a queue, a pause, and the interval after a crash", () => {
    const state = initialState(specOf(""), 0);
    const history = [
      [0, { type: "script.launched", call: 1, children: [planOf("a")] }],
      [1000, { type: "attempt.started", key: "a", ticket: "t" }],
      [1001, { type: "child.paused", key: "a", pause: { cause: "escaped", message: "" } }],
      [5000, { type: "child.continued", key: "a" }],
      [9010, { type: "run.recovered", isStale: false, idleMs: 4000 }],
      [9110, { type: "child.stopping", key: "a", reason: "" }],
    ];
    for (const [at, entry] of history) reduceRun(state, { at, entry });

    assert.deepEqual([state.children.get("a").prompt.spentMs, state.spentMs], [111, 1111]);
  });
});
