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
    assert.deepEqual(await on.resultOf(read, { mission: { id: "other", title: "" } }), [null, null, "undefined"]);
    assert.equal(await on.resultOf("return typeof state;", { mission: undefined }), "undefined");
  });

  it("keep 256 KiB of state, and refuse a byte more without changing it", async () => {
    const room = 256 * 1024 - '{"k":""}'.length;
    await on.resultOf(`await state.set("k", "x".repeat(${room}));`);

    for (const call of ["await state.set", "state.set"])
      assert.match((await on.problemOf(`${call}("k", "y".repeat(${room + 1}));`)).message, /limit is 256 KiB/);
    assert.equal(await on.resultOf(`return (await state.get("k")).at(-1);`), "x");
  });

  it("are bounded", async () => {
    const script = `await Promise.all(Array.from({ length: 10001 }, () => state.get("k")));`;
    assert.match((await on.problemOf(script)).message, /limit of 10,000 calls/);
  });

  it("run no host command without a grant, whatever the script is called", async () => {
    const call = (command) => `await runs.host("ci", { kind: "command", command: "${command}", timeoutMs: 1000 });`;

    assert.match((await on.problemOf(call("npm test"), { name: "run-ci" })).message, /has no grant/);
    assert.match((await on.problemOf(call("true"), { name: "run-ci", isPackaged: true })).message, /has no grant/);
  });
});
