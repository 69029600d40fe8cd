import assert from "node:assert/strict";
import { mock } from "node:test";
import { watchHost } from "../../src/client/watchdog.ts";

describe("the watchdog", () => {
  /** Watches a host that answers each ping `delayBeats` late. Returns at which beat the watchdog gave up, and why. */
  async function watch(delayBeats, onBeat = () => {}) {
    const answers = new Map();
    let beats = 0;
    let failure;

    const host = {
      get isOpen() {
        return !failure && beats < 200;
      },
      call: () => new Promise((resolve) => answers.set(beats + delayBeats, resolve)),
      close(error) {
        failure = { beats, code: error.code, message: error.message };
      },
    };
    await watchHost(host, "/store", { pid: process.pid, kind: "serve" }, async () => {
      if (!failure) answers.get(++beats)?.();
      onBeat();
      await new Promise(setImmediate);
    });
    return failure;
  }

  it("keeps waiting for a host that takes 25 seconds for every answer", async () => {
    assert.equal(await watch(25), undefined);
  });

  it("does not count the time in which the machine slept", async () => {
    mock.timers.enable({ apis: ["Date"], now: Date.now() });
    const failure = await watch(2, () => mock.timers.tick(8 * 3_600_000)).finally(() => mock.timers.reset());
    assert.equal(failure, undefined);
  });

  it("gives up on a running host after 30 seconds without an answer, and names it", async () => {
    const { beats, code, message } = await watch(Infinity);
    assert.deepEqual([beats, code], [31, "host_frozen"]);
    assert.match(message, new RegExp(`does not answer.*kill -9 ${process.pid}`));
  });
});
