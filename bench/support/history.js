import { randomBytes } from "node:crypto";
import { Journal } from "../../src/orchestrator/storage/journal.ts";
import { planOf, specOf } from "../../test/support/stage.js";

/** Fills a store with finished runs of three children each. */
export function addPastRuns(store, count) {
  const journal = Journal.open(store);
  const keys = ["one", "two", "three"];
  const outcome = { state: "complete", output: "An answer. ".repeat(100) };

  for (let index = 0; index < count; index++) {
    const run = randomBytes(6).toString("hex");
    const entries = [
      {
        type: "run.started",
        spec: specOf("return 1;", { name: "past", mission: { id: run, title: "past" } }),
      },
      { type: "script.launched", call: 1, children: keys.map((key) => planOf(key)) },
      ...keys.flatMap((key) => [
        { type: "child.settled", key, outcome, usage: { tokens: 1000, costUsd: 0.01 } },
        { type: "child.cleanedUp", key },
      ]),
      { type: "run.ending", ending: { state: "complete", result: 1 } },
      { type: "run.ended" },
    ];
    journal.append(entries.map((entry) => ({ run, at: Date.now() - 1000 * (count - index), entry })));
    journal.setRetentionState(run, "closed");
  }
  journal.close();
}
