// `npm run simulate -- --seed N --runs N`: plays that many scenarios, one for each seed from the first.
// `--keep-going` lists every seed that fails, without shrinking it.
import { parseArgs } from "node:util";
import { keepScratchInMemory } from "./shortcuts.js";
import { ensureNode, ensurePackages } from "./toolchain.js";

await ensureNode();
ensurePackages();
keepScratchInMemory();

const { values } = parseArgs({
  options: {
    seed: { type: "string", default: "1" },
    runs: { type: "string", default: "200" },
    "keep-going": { type: "boolean", default: false },
  },
});
const [first, runs] = [Number(values.seed), Number(values.runs)];
if (!Number.isSafeInteger(first) || !Number.isSafeInteger(runs) || runs < 1) {
  console.error("--seed must be a whole number, and --runs a whole number from 1.");
  process.exit(2);
}

const { simulate } = await import("../test/simulator/scenarios.js");
const startedAt = performance.now();
let [played, crashes, failures] = [0, 0, 0];

while (played < runs && (failures === 0 || values["keep-going"])) {
  const { crashCount, failure } = await simulate(
    first + played++,
    values["keep-going"] ? { shrinkMs: 0 } : {},
  );
  crashes += crashCount;
  if (!failure) continue;
  failures++;
  console.log(values["keep-going"] ? /^Seed \d+ fails.*/m.exec(failure)[0] : failure);
}

const seconds = Math.round((performance.now() - startedAt) / 1000);
console.log(`${played} scenarios with ${crashes} crashes in ${seconds} s: ${failures} failed`);
process.exitCode = failures > 0 ? 1 : 0;
