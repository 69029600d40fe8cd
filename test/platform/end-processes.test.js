import assert from "node:assert/strict";
import { once } from "node:events";
import { execa } from "execa";
import { endProcesses } from "../../src/platform/end-processes.ts";
import { identify, liveness } from "../../src/platform/processes.ts";

describe("ending processes", () => {
  const open = new AbortController().signal;
  let sleeper;
  let identity;

  beforeEach(async () => {
    sleeper = execa("sleep", ["600"], { reject: false, env: { PI_LANES_OWNER: `mine-${process.pid}.10` } });
    identity = await identify(sleeper.pid);
  });
  afterEach(() => sleeper.kill("SIGKILL"));

  it("spares a process that only has the recorded pid, or a similar mark", async () => {
    const reusedPid = { ...identity, startedAt: "1" };
    const earlierBoot = { ...identity, boot: "earlier" };
    await endProcesses({ owners: [`mine-${process.pid}.1`], processes: [reusedPid, earlierBoot] }, open);

    assert.deepEqual(await Promise.all([identity, reusedPid, earlierBoot].map(liveness)), [
      "alive",
      "dead",
      "dead",
    ]);
  });

  it("ends a marked process", async () => {
    await endProcesses({ owners: [`mine-${process.pid}.10`] }, open);
    assert.equal(await liveness(identity), "dead");
  });

  it("ends a descendant that has dropped its environment and ignores signals", async () => {
    const parent = execa("sh", ["-c", `env -i sh -c 'trap "" TERM; echo $$; exec sleep 600' & wait`], {
      reject: false,
    });
    const descendant = await identify(Number(await once(parent.stdout, "data")));

    await endProcesses({ owners: [], processes: [await identify(parent.pid)] }, open);
    assert.equal(await liveness(descendant), "dead");
  });
});
