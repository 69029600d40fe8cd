// `npm run test:fast`: the tests of pure logic and a slice of the simulator. It starts no pi and packs nothing.
import { runSuites, summarize } from "./mocha.js";
import { keepScratchInMemory } from "./shortcuts.js";
import { ensureBuilt, ensureNode, root } from "./toolchain.js";

await ensureNode();
ensureBuilt();
keepScratchInMemory();
process.chdir(root);

const { globSync } = await import("node:fs");
const files = globSync([
  "test/simulator/*.test.js",
  "test/{config,format,pi-support,client}/*.test.js",
  "test/orchestrator/children/*.test.js",
  "test/orchestrator/schedules/*.test.js",
  "test/orchestrator/scripts/{lanes,params,rewind}.test.js",
  "test/orchestrator/adapters/{herdr-panes,pi-ending}.test.js",
  "test/orchestrator/handoffs/marks.test.js",
  "test/orchestrator/storage/{clock,formats,quarantine}.test.js",
]);
summarize([await runSuites(files, 2)]);
