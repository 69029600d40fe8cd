import assert from "node:assert/strict";
import { eachOnStage } from "../../support/stage.js";

describe("a script's requests", () => {
  const on = eachOnStage();

  it("give each steer a receipt", async () => {
    const script = `
      await runs.run("done", { task: "a" });
      runs.run("busy", { task: "endless" }).catch(() => {});
      const receipts = [
        await runs.steer("busy", "hi", { mode: "follow_up" }),
        await runs.steer("busy", "hi", { ackTimeoutMs: 1 }),
        await runs.steer("done", "hi"),
        await runs.steer("nobody", "hi"),
      ];
      for (let i = 2; i <= 32; i++) receipts[4 + (i === 32)] = await runs.steer("busy", "more", { mode: "follow_up" });
      return receipts.map(({ state }) => state);`;

    assert.deepEqual(await on.resultOf(script), ["queued", "queued", "missed", "failed", "queued", "failed"]);
  });

  it("let a steer that lost a race settle before the run ends", async () => {
    const script = `
      const child = runs.run("a", { task: "endless" });
      return Promise.race([child, runs.steer("a", "hi", { ackTimeoutMs: 50 }), state.get("x").then(() => "first")]);`;

    assert.equal(await on.resultOf(script), "first");
    assert.deepEqual([...on.run.state.replies.values()].at(-1).reply.value, { key: "a", state: "queued" });
  });

  it("tell a child's state by its key or its id", async () => {
    const script = `
      const { runId } = await runs.run("a", { task: "a" });
      return [(await runs.status("a")).state, (await runs.status(runId)).key, await runs.status("b").catch(String)];`;
    const [state, key, error] = await on.resultOf(script);

    assert.deepEqual([state, key], ["complete", "a"]);
    assert.match(error, /has no child "b"/);
  });

  it("share state within a mission, also if it was not awaited, and with no other", async () => {
    await on.resultOf(`state.set("plan", { step: 1 }); state.set("nothing", null);`);
    const read = `return [await state.get("plan"), await state.get("nothing"), typeof (await state.get("unset"))];`;

    assert.deepEqual(await on.resultOf(read), [{ step: 1 }, null, "undefined"]);
    assert.deepEqual(await on.resultOf(read, { mission: { id: "other", title: "" } }), [
      null,
      null,
      "undefined",
    ]);
    assert.equal(await on.resultOf("return typeof state;", { mission: undefined }), "undefined");
  });

  it("keep 256 KiB of state, and refuse a byte more without changing it", async () => {
    const room = 256 * 1024 - '{"k":""}'.length;
    await on.resultOf(`await state.set("k", "x".repeat(${room}));`);

    for (const call of ["await state.set", "state.set"])
      assert.match(
        (await on.problemOf(`${call}("k", "y".repeat(${room + 1}));`)).message,
        /limit is 256 KiB/,
      );
    assert.equal(await on.resultOf(`return (await state.get("k")).at(-1);`), "x");
  });

  it("show a retry the state that its run found, unless another run has changed it", async () => {
    const count = `await state.set("n", ((await state.get("n")) ?? 0) + 1); await state.set("n", await state.get("n")); return state.get("n");`;
    const retry = () => on.resultOf(count, { retryOf: on.run.id });

    assert.deepEqual([await on.resultOf(count), await retry(), await retry()], [1, 1, 1]);
    assert.deepEqual([await on.resultOf(count), await retry()], [2, 2]);

    const retryOf = on.run.id;
    await on.resultOf(`await state.set("n", 7);`);
    assert.equal(await on.resultOf(count, { retryOf }), 8);
  });

  it("say that state needs a mission", async () => {
    assert.match(
      (await on.problemOf(`await state.get("k");`, { mission: undefined })).message,
      /--no-mission/,
    );
  });

  it("may be 10,000, and no more", async () => {
    const script = (length) => `await Promise.all(Array.from({ length: ${length} }, () => state.get("k")));`;

    await on.resultOf(script(10_000));
    assert.match((await on.problemOf(script(10_001))).message, /limit of 10,000 calls/);
  });

  it("may carry nearly 64 MiB, and no more", async () => {
    const script = (times) =>
      `const text = "x".repeat(1 << 20); for (let i = 0; i < ${times}; i++) await runs.steer("nobody", text);`;

    await on.resultOf(script(63));
    assert.match((await on.problemOf(script(64))).message, /64 MiB/);
  });

  it("run no host command without a grant, whatever the script is called", async () => {
    const call = (command) =>
      `await runs.host("ci", { kind: "command", command: "${command}", timeoutMs: 1000 });`;

    assert.match((await on.problemOf(call("npm test"), { name: "run-ci" })).message, /has no grant/);
    assert.match(
      (await on.problemOf(call("true"), { name: "run-ci", isPackaged: true })).message,
      /has no grant/,
    );
  });
});
