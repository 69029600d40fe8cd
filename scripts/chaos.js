// `npm run chaos -- [--kills N] [--seed N]`: kills processes of live runs, and makes their provider fail, until it
// has made at least N kills.
import { parseArgs } from "node:util";
import { ensureBuilt, ensureGitAndTmux, ensureNode, ensurePs } from "./toolchain.js";

const movingWithinMs = 3000;

await ensureNode();
ensureGitAndTmux();
ensurePs();
ensureBuilt();

const { faultKinds } = await import("../test/chaos/auditor.js");
const { playRound, victims } = await import("../test/chaos/round.js");

const options = { kills: { type: "string", default: "200" }, seed: { type: "string", default: "1" } };
const { values } = parseArgs({ options });
const kills = [];
const faults = [];
let refused = 0;

for (let seed = Number(values.seed); kills.length < Number(values.kills); seed++) {
  const round = await playRound(seed);
  kills.push(...round.kills);
  faults.push(...round.faults);
  refused += round.refused;

  console.log(`seed ${seed}: ${round.kills.map(({ victim }) => victim).join(", ")}`);
  for (const { kind, detail } of round.faults) console.log(`  ${kind}: ${detail}`);
}

console.log(`\n${kills.length} kills, and ${refused} requests refused by the provider`);
for (const victim of victims) {
  const own = kills.filter((kill) => kill.victim === victim);
  const times = own.flatMap(({ movingAfterMs }) => movingAfterMs ?? []).sort((a, b) => a - b);
  const [median, longest] = [times[times.length >> 1], times.at(-1)].map((ms) => (ms / 1000).toFixed(2));
  const moving = `; moving again after ${median} s (median of ${times.length}), ${longest} s at most`;
  console.log(`  ${victim}: ${own.length}${times.length > 0 ? moving : ""}`);
}
for (const kind of faultKinds)
  console.log(`${kind}: ${faults.filter((fault) => fault.kind === kind).length}`);

const slow = kills.filter(({ movingAfterMs }) => movingAfterMs > movingWithinMs).length;
console.log(`slower than ${movingWithinMs / 1000} s to move again: ${slow}`);
process.exitCode = faults.length + slow > 0 || kills.length === 0 ? 1 : 0;
