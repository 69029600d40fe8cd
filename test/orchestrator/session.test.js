import assert from "node:assert/strict";
import { hostParams } from "../../src/api/methods.ts";
import { LanesError } from "../../src/base/errors.ts";
import { logInternalErrors } from "../../src/orchestrator/server/call-log.ts";
import { Session } from "../../src/orchestrator/server/session.ts";

describe("a connection to the host", () => {
  /** Opens a session with this role. Its handlers only record that they were called. */
  function connect(role) {
    const handled = [];
    const handlers = Object.keys(hostParams).map((method) => [method, () => void handled.push(method)]);
    const hooks = { beforeCall() {}, onAnswered() {} };
    const session = new Session(
      (call) => ({ call }),
      () => Object.fromEntries(handlers),
      hooks,
    );
    session.role = role;
    return { call: session.peer.call, handled };
  }

  /** The params are invalid on purpose: a call that is allowed gets as far as their check. */
  async function methodsAllowedFor(role) {
    const allowed = [];
    for (const method of Object.keys(hostParams)) {
      const error = await connect(role)
        .call(method, null)
        .catch((thrown) => thrown);
      if (error?.code !== "not_allowed") allowed.push(method);
    }
    return allowed;
  }

  const isForChildren = (method) => /^(launcher|warm|bridge)\./.test(method);

  for (const role of ["bridge", "launcher", "warm"]) {
    it(`with the role ${role} can call only the methods that run a child`, async () => {
      const expected = ["hello", "host.ping", ...Object.keys(hostParams).filter(isForChildren)];
      assert.deepEqual(await methodsAllowedFor(role), expected);
    });
  }

  for (const role of ["command", "window"]) {
    it(`with the role ${role} can call everything except the methods of children and leads`, async () => {
      const isForUser = (method) => !isForChildren(method) && !/^(lead\.|leads\.open)/.test(method);
      assert.deepEqual(await methodsAllowedFor(role), Object.keys(hostParams).filter(isForUser));
    });
  }

  it("of a lead can delegate and read a patch, but cannot apply or discard it", async () => {
    const allowed = await methodsAllowedFor("lead");
    for (const method of ["run.start", "watch", "trust.save", "lead.join"])
      assert.ok(allowed.includes(method), method);
    assert.deepEqual(
      allowed.filter((method) => /^(handoff|apply)/.test(method) || isForChildren(method)),
      ["handoff.patch"],
    );
  });

  it("refuses a valid call before its handler runs, and says who may make it", async () => {
    const [bridge, command] = [connect("bridge"), connect("command")];
    const undo = ({ call }) => call("apply.undo", { id: "0123456789ab" });

    await assert.rejects(undo(bridge), {
      code: "not_allowed",
      message: /Only the user .*"apply.undo".*"bridge"/,
    });
    await undo(command);
    assert.deepEqual([bridge.handled, command.handled], [[], ["apply.undo"]]);
  });

  it("answers only hello and a ping until it has a role", async () => {
    const { call, handled } = connect(undefined);
    await assert.rejects(call("apply.last", {}), { code: "usage" });
    await call("host.ping", {});
    await call("hello", { protocol: 1, version: "1", role: "bridge" });
    assert.deepEqual(handled, ["host.ping", "hello"]);
  });
});

describe("the host's log", () => {
  async function linesFor(error) {
    const lines = [];
    const answer = logInternalErrors(
      () => Promise.reject(error),
      (line) => lines.push(line),
    );
    await assert.rejects(answer("run.start", { env: { KEY: "hunter2" } }), (thrown) => thrown === error);
    return lines;
  }

  it("gets one line for an internal error, with the method and the causes but no environment", async () => {
    const root = Object.assign(new Error("disk\nfault"), { env: { KEY: "hunter2" } });
    const error = new TypeError("outer", { cause: new LanesError("git_failed", "middle", root) });
    root.cause = error;

    const [line, ...others] = await linesFor(error);
    assert.match(line, /^The call "run.start" failed: TypeError: outer at .*middle.*disk fault.*$/);
    assert.doesNotMatch(line, /hunter2/);
    assert.deepEqual(others, []);
  });

  it("gets nothing for an expected error", async () => {
    assert.deepEqual(await linesFor(new LanesError("not_found", "There is no such run.")), []);
  });
});
