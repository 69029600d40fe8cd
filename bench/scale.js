// Checks that cost grows no faster than the number of children or of past runs, and measures the cost of an idle host.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { headless, World } from "../test/support/world.js";
import { cpuMs, median, memoryMiB } from "./support/figures.js";
import { addPastRuns } from "./support/history.js";

async function inWorld(work) {
  const world = await World.create({ ...headless, concurrency: 16, maxChildren: 1000 });
  return work(world).finally(() => world.close({ expectQuiet: false }));
}

/** Measures from the first model request to the run's end. Including start-up would favour the larger run. */
const fanOut = (count) =>
  inWorld(async (world) => {
    const peaks = { host: 0, pool: 0 };
    const scale = setInterval(() => {
      peaks.host = Math.max(peaks.host, memoryMiB(world.hosts()));
      peaks.pool = Math.max(peaks.pool, memoryMiB(world.warmProcesses("pool")));
    }, 250);

    let startedAt;
    world.model.fallback = () => {
      startedAt ??= performance.now();
      return { text: "done" };
    };
    const { result } = await world.run(`
      const children = Array.from({ length: ${count} }, (_, n) => ({ key: "k" + n, agent: "scout", task: "t" + n }));
      return (await runs.all(children)).filter(({ ok }) => ok).length;`);
    clearInterval(scale);

    assert.equal(result, count);
    return { msEach: (performance.now() - startedAt) / count, ...peaks };
  });

/** Measures the whole `status` command, including the start of its host. */
const status = (count) =>
  inWorld(async (world) => {
    addPastRuns(world.store, count);
    const samples = [];
    for (let round = 0; round < 7; round++) {
      await world.killHost();
      const started = performance.now();
      assert.equal((await world.json("status", "--limit", "10")).runs.length, 10);
      samples.push(performance.now() - started);
    }
    return median(samples);
  });

const idleMs = 10_000;
const idle = () =>
  inWorld(async (world) => {
    await world.serve();
    await world.json("run", "--agent", "scout", "--task", "once");
    await sleep(1000);

    const before = cpuMs(world.hosts());
    await sleep(idleMs);
    return cpuMs(world.hosts()) - before;
  });

const row = (what, small, large, most) => {
  if (large / small > most) process.exitCode = 1;
  return {
    what,
    small: Math.round(small),
    large: Math.round(large),
    ratio: Number((large / small).toFixed(2)),
  };
};

const [few, many] = [await fanOut(100), await fanOut(1000)];
console.table([
  row("ms a child, of 100 and of 1,000", few.msEach, many.msEach, 1.2),
  row("the pool's peak MiB", few.pool, many.pool),
  row("the host's peak MiB", few.host, many.host),
  row("ms for status, of 10 and of 10,000 runs", await status(10), await status(10_000), 1.2),
]);
console.log(`An idle host used ${await idle()} ms of CPU in ${idleMs / 1000} s.`);
