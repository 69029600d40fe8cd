import assert from "node:assert/strict";
import { eachOnStage, planOf, specOf } from "../../support/stage.js";

describe("a script", () => {
  const on = eachOnStage();
  const { play, resultOf } = on;

  it("gets results from runs.all in order, with failures as entries", async () => {
    const script = `
      const early = runs.run("c", { task: "fail c" });
      const all = await runs.all([{ key: "a", task: "a" }, early, { key: "b", task: "fail b" }]);
      return all.map((result) => [result.key, result.ok, result.output, result.error]);`;

    assert.deepEqual(await resultOf(script, {}, (children) => children.at(-1)), [
      ["a", true, "did a", null],
      ["c", false, "", "boom"],
      ["b", false, "", "boom"],
    ]);
  });

  it("gets one child for one key and the same params, in any order", async () => {
    const script = `
      const first = await runs.run("a", { task: "a", label: "x", model: undefined });
      return first === (await runs.run("a", { label: "x", task: "a" }));`;

    assert.equal(await resultOf(script), true);
    assert.deepEqual(on.stage.launched, ["a"]);
  });

  it("may use a key again after its group was refused whole", async () => {
    const script = `
      const why = await runs.all([{ key: "a", task: "a" }, { key: "b", task: "refuse" }]).catch((error) => error.message);
      return [why, (await runs.run("a", { task: "again" })).output];`;

    assert.deepEqual(await resultOf(script), ["No.", "did again"]);
    assert.deepEqual(on.stage.launched, ["a"]);
  });

  it("has frozen args and nothing of the host", async () => {
    const script = `
      args.deep.list[0] = "changed";
      const reach = runs.run.constructor("return [typeof process, typeof require, typeof fetch, typeof setTimeout, typeof prelude]");
      return [args.deep.list[0], Object.isFrozen(args.deep), ...new Set(reach())];`;

    assert.deepEqual(await resultOf(script, { args: { deep: { list: ["kept"] } } }), [
      "kept",
      true,
      "undefined",
    ]);
  });

  it("records what it emits and logs", async () => {
    await resultOf(`emit({ step: 1, gone: undefined }); console.warn("half", { done: true }, 2);`);

    assert.deepEqual(on.run.state.log, [
      { kind: "emit", value: { step: 1 } },
      { kind: "console", level: "warn", text: 'half {"done":true} 2' },
    ]);
  });

  it("can put a result in a text, and refer to it", async () => {
    const script = `const a = await runs.run("a", { task: "a" }); return ["" + a, runs.ref(a), runs.refs([a, a])];`;

    assert.deepEqual(await resultOf(script), [
      "did a",
      "[run a; id=id-a]",
      "[run a; id=id-a]\n[run a; id=id-a]",
    ]);
  });

  it("may use nearly all of its memory, and work for a while between two awaits", async () => {
    const script = `let sum = 0; for (let i = 0; i < 3e6; i++) sum++; return new Uint8Array(120 << 20).length + sum;`;

    assert.equal(await resultOf(script), (120 << 20) + 3e6);
  });

  it("may go right up to its limits on logs and refusals", async () => {
    await resultOf(`for (let i = 0; i < 10000; i++) emit(i);`);
    await resultOf(`emit("x".repeat(${(4 << 20) - '{"kind":"emit","value":""}'.length}));`);
    await resultOf(`for (let i = 0; i < 256; i++) await runs.run("a", { task: "refuse" }).catch(() => {});`);
  });

  it("that spins holds up no other", async () => {
    const spinning = play(`for (;;) await null;`);
    const other = play(`return (await runs.run("a", { task: "a" })).output;`);

    assert.deepEqual(await Promise.race([spinning, other]), { state: "complete", result: "did a" });
    assert.match((await spinning).problem.message, /over 5 s/);
  });

  describe("that is replayed", () => {
    /** Plays a script that launches `key`. The journal holds a launch of "a" with this signature as the first call. */
    function replay(key, signature) {
      const script = `return (await runs.run("${key}", { task: "a" })).output;`;
      const run = on.stage.runs.create("replayed", specOf(script), []);
      run.record({ type: "script.launched", call: 1, signature, children: [planOf("a")] });
      return on.stage.play(run);
    }

    it("fails if it makes another call than the journal holds, and names both calls", async () => {
      await resultOf(`await runs.run("a", { task: "a" });`);
      const { state, problem } = await replay("b", on.run.state.decidedCalls.get(1));

      assert.deepEqual([state, problem.code], ["failed", "script_drifted"]);
      assert.match(problem.message, /call 1 was a launch of a, and is now a launch of b\./);
    });

    it("accepts an entry that has no signature, and does not launch its child again", async () => {
      assert.deepEqual(await replay("a", undefined), { state: "complete", result: "did a" });
      assert.deepEqual(on.stage.launched, []);
    });
  });

  const failures = [
    [
      "a failed child",
      `\n  await runs.run("a", { task: "fail" });`,
      "child_failed",
      /^Run 'a' failed: boom \(flow\.js:2:\d+\)$/,
    ],
    ["its own error", `const a = 1;\n\nnull.field;`, "script_failed", /^TypeError: .* \(flow\.js:3:\d+\)$/],
    ["a thrown string", `throw "plain";`, "script_failed", /threw plain/],
    [
      "a key with other params",
      `await runs.run("a", { task: "a" }); await runs.run("a", { task: "b" });`,
      "script_failed",
      /"a" was already launched/,
    ],
    [
      "a key twice in a group",
      `await runs.all([{ key: "a", task: "a" }, { key: "a", task: "a" }]);`,
      "script_failed",
      /"a" is in this group twice/,
    ],
    [
      "a launch that it never observed",
      `runs.run("lost", { task: "a" }); return 1;`,
      "script_failed",
      /without awaiting "lost"/,
    ],
    [
      "a function in its result",
      `return { list: [1, { run() {} }] };`,
      "script_failed",
      /result\.list\[1\]\.run is a function/,
    ],
    [
      "a cycle in its params",
      `const p = { task: "a" }; p.self = p; await runs.run("a", p);`,
      "script_failed",
      /params\.self is a cycle/,
    ],
    [
      "a wait for nothing",
      `runs.run("a", { task: "a" }); await new Promise(() => {});`,
      "script_failed",
      /can never settle/,
    ],
    [
      "a function that it did not wait for",
      `(async () => { await runs.run("a", { task: "a" }); })();`,
      "script_failed",
      /without awaiting "a"/,
    ],
    [
      "endless refusals",
      `for (;;) await runs.run("a", { task: "refuse" }).catch(() => {});`,
      "limit",
      /256 launches refused/,
    ],
    ["endless recursion", `const dive = () => dive() + 1; dive();`, "script_failed", /stack overflow/],
    ["an endless loop", `while (true) {}`, "limit", /over 5 s/],
    [
      "a steer that it never observed",
      `const a = runs.run("a", { task: "a" }); runs.steer("a", "hi"); await a;`,
      "script_failed",
      /without awaiting the steer of "a"/,
    ],
    [
      "lanes that it never observed",
      `runs.lanes([{ key: "l", stages: [{ key: "s", task: "s" }] }]);`,
      "script_failed",
      /without awaiting "l\.s"/,
    ],
    ["one large allocation", `return new Uint8Array(160 << 20).length;`, "limit", /128 MiB/],
    ["hoarded memory", `const all = []; while (true) all.push(new Uint8Array(1 << 20));`, "limit", /128 MiB/],
    [
      "a line of output too many",
      `for (let i = 0; i <= 10000; i++) console.log("more");`,
      "script_failed",
      /10,000 lines/,
    ],
    ["too long a log", `emit("x".repeat(4 << 20));`, "script_failed", /4 MiB/],
  ];

  for (const [cause, script, code, message] of failures) {
    it(`fails on ${cause}, and says so`, async () => {
      const { state, problem } = await play(script);

      assert.equal(state, "failed");
      assert.match(problem.message, message);
      assert.equal(problem.code, code);
    });
  }
});
