import assert from "node:assert/strict";
import { eachOnStage } from "../../support/stage.js";

describe("runs.lanes", () => {
  const on = eachOnStage();

  const lanesOf = (lanes) =>
    `return runs.lanes(${JSON.stringify(
      Object.entries(lanes).map(([key, tasks]) => ({
        key,
        stages: tasks.map((task, index) => ({ key: `s${index}`, task })),
      })),
    )});`;
  const grid = (lanes, stages) =>
    Object.fromEntries(Array.from({ length: lanes }, (_, index) => [`l${index}`, Array(stages).fill("t")]));

  it("blocks only the lane whose stage fails, is stopped, is refused or says so", async () => {
    const { result: board, problem } = await on.play(
      lanesOf({
        good: ["prose says blocked", "b"],
        bad: ["fail", "b"],
        halted: ["stop", "b"],
        late: ["a", "refuse", "c"],
        judged: ["block", "b"],
      }),
    );

    assert.deepEqual(
      board.map(({ key, state, failedStage, stages }) => [
        key,
        state,
        failedStage,
        stages.map((stage) => stage.state).join(),
      ]),
      [
        ["good", "complete", undefined, "completed,completed"],
        ["bad", "blocked", "s0", "failed,skipped"],
        ["halted", "blocked", "s0", "stopped,skipped"],
        ["late", "blocked", "s1", "completed,failed,skipped"],
        ["judged", "blocked", "s0", "blocked,skipped"],
      ],
    );
    assert.deepEqual(board[4].stages, [
      {
        key: "s0",
        state: "blocked",
        ok: true,
        runId: "id-judged.s0",
        verdict: "blocked",
        error: 'Its verdict is "blocked".',
      },
      { key: "s1", state: "skipped" },
    ]);
    assert.deepEqual(on.run.state.notices, ['The lane "late" is blocked. No.']);
    assert.equal(problem.code, "lane_blocked");
    assert.match(problem.message, /^4 lanes are blocked: bad .*, halted .*, late .*, judged /);
  });

  it("lets one lane run ahead of another", async () => {
    const fastFirst = (children) => children.find(({ plan }) => plan.stage.lane === "fast") ?? children[0];
    const script = `const slow = { key: "slow", stages: [{ key: "a", task: "endless" }] };
      runs.lanes([slow, { key: "fast", stages: [{ key: "a", task: "a" }, { key: "b", task: "b" }] }]).then(() => {});
      while (!(await runs.status("fast.b").catch(() => false))) {}`;

    await on.resultOf(script, {}, fastFirst);
    assert.deepEqual(on.stage.launched, ["slow.a", "fast.a", "fast.b"]);
  });

  for (const [lanes, stages] of [
    [32, 2],
    [4, 16],
  ]) {
    it(`takes ${lanes} lanes of ${stages} stages`, async () => {
      const board = await on.resultOf(lanesOf(grid(lanes, stages)));
      assert.equal(board.flatMap((lane) => lane.stages).filter(({ ok }) => ok).length, 64);
    });
  }

  const refusals = [
    ["33 lanes", lanesOf(grid(33, 1)), /33 lanes, and the limit is 32/],
    ["17 stages in a lane", lanesOf(grid(1, 17)), /17 stages, and the limit is 16/],
    ["65 stages in all", lanesOf(grid(5, 13)), /65 stages in all, and the limit is 64/],
    ["a lane with no stages", lanesOf({ a: ["t"], b: [] }), /The lane "b" needs an array of stages/],
    [
      "a key twice",
      `return runs.lanes([{ key: "a", stages: [{ key: "s" }, { key: "s" }] }]);`,
      /two stages with the key "s"/,
    ],
    [
      "keys that meet",
      `return runs.lanes([{ key: "a.b", stages: [{ key: "c" }] }, { key: "a", stages: [{ key: "x" }, { key: "b.c" }] }]);`,
      /"a\.b\.c" is in this group twice/,
    ],
    [
      "a param on a lane",
      `return runs.lanes([{ key: "a", worktree: true, stages: [{ key: "s" }] }]);`,
      /Set "\w+" on each stage/,
    ],
  ];

  for (const [what, script, message] of refusals) {
    it(`refuses ${what} before anything starts`, async () => {
      assert.match((await on.problemOf(script)).message, message);
      assert.deepEqual(on.stage.launched, []);
    });
  }
});
