import assert from "node:assert/strict";
import { runOptions, scriptArgs, workflowSource } from "../../../src/api/params.ts";
import { parseParams } from "../../../src/orchestrator/planning/params.ts";

const MiB = 1024 * 1024;

describe("child params", () => {
  const parse = (params, defaults = {}, stage = undefined) =>
    parseParams({ key: "a", params: { agent: "scout", task: "t", ...params }, stage }, defaults);

  it("override the run's defaults, and accept pi-subagents' names too", () => {
    const { params, ignored } = parse(
      {
        maxRuntimeMs: 5,
        isolation: "none",
        skill: "a, b",
        gate: "npm test",
        async: true,
        acceptance: { level: "none", reason: "r" },
      },
      { worktree: true, model: "m" },
    );

    assert.deepEqual(params, {
      agent: "scout",
      task: "t",
      model: "m",
      worktree: false,
      timeoutMs: 5,
      skill: ["a", "b"],
      gate: { command: "npm test" },
    });
    assert.deepEqual(ignored, ["async"]);
  });

  const refusals = [
    [{ modle: "m" }, /no param "modle"\. Did you mean "model"/],
    [{ acceptance: { verify: [{ command: "x" }] } }, /"acceptance".*skip a check.*gate/],
    [{ acceptance: "checked" }, /"acceptance"/],
    [{ machine: "big" }, /"machine"/],
    [{ usageBudget: {} }, /Set it on the run/],
    [{ chain: [] }, /Write a script instead:\n\nconst scan = await runs\.run/],
    [{ tasks: [] }, /runs\.all\(\[/],
    [{ isolation: "worktree", worktree: false }, /disagree/],
    [{ resume: "some-id" }, /either agent or resume/],
    [{ agent: undefined, resume: "previous" }, /needs a stage before it/],
    [{ context: "spoon" }, /must be "fresh" or "fork"/],
    [{ output: "../up.md" }, /output: .*without "\.\."/],
    [{ toolBudget: { soft: 3, hard: 2 } }, /soft must not be over hard/],
    [{ gate: { command: "x", schema: {} } }, /needs output: "json"/],
    [{ gate: 1 }, /gate: must be a command/],
    [{ gate: null }, /gate: must be a command/],
    [{ maxOutput: 0 }, /"maxOutput"/],
    [{ output: null }, /output: must be the path of a file/],
    [{ gate: " " }, /must be a shell command/],
    [{ lane: { version: 1, key: "b" } }, /must be the child's own key/],
  ];

  for (const [params, message] of refusals) {
    it(`refuse ${JSON.stringify(params)}`, () => assert.throws(() => parse(params), message));
  }

  const limits = {
    "a task of 1 MiB": [MiB, (size) => parse({ task: "é".repeat(MiB / 2) + "x".repeat(size - MiB) })],
    "a script of 1 MiB": [MiB, (size) => workflowSource.parse({ name: "n", script: ";".repeat(size) })],
    "args of 1 MiB": [MiB, (size) => scriptArgs.parse({ a: "x".repeat(size - '{"a":""}'.length) })],
    "a schema of 64 KiB": [
      65536,
      (size) => parse({ outputSchema: { a: "x".repeat(size - '{"a":""}'.length) } }),
    ],
    "a command of 16 KiB": [16384, (size) => parse({ gate: "x".repeat(size) })],
    "4096 children": [4096, (maxChildren) => runOptions.parse({ maxChildren })],
  };

  for (const [what, [limit, give]] of Object.entries(limits)) {
    it(`take ${what}, and no more`, () => {
      give(limit);
      assert.throws(() => give(limit + 1), /limit of \d+ [KM]iB|4096/);
    });
  }
});
