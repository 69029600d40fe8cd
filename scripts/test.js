// `npm test`: runs Biome, tsc and the mocha suites. With paths after `--`, it runs only those test files.
import { runSuites, summarize } from "./mocha.js";
import { keepScratchInMemory, startNodeFromSnapshot } from "./shortcuts.js";
import {
  ensureBuilt,
  ensureChromium,
  ensureCodeServer,
  ensureGitAndTmux,
  ensureNode,
  ensurePs,
  meanwhile,
  root,
  run,
  tryGitExtras,
} from "./toolchain.js";

await ensureNode();
ensureGitAndTmux();
ensurePs();
const installs = [ensureChromium, ensureCodeServer].map(meanwhile);
ensureBuilt();

const { globSync, rmSync, statSync } = await import("node:fs");
const { packExtension } = await import("./code-server.js");

process.chdir(root);
const chosen = process.argv.slice(2);
const checks = chosen.length > 0 ? [] : [["biome", "ci", "--error-on-warnings"], ["tsc"]];
const failedChecks = checks.filter(([name, ...args]) => !run(`node_modules/.bin/${name}`, args)).length;

rmSync(".tools/runtime", { recursive: true, force: true });
await Promise.all([packExtension(), ...installs]);
// This must wait for the installs above, because apt and conda each run only one install at a time.
tryGitExtras();
startNodeFromSnapshot();
keepScratchInMemory();

// Two editor suites keep two cores busy. The other suites are often idle, so more of them run at once. In each group,
// the longest suites start first.
const files =
  chosen.length > 0 ? chosen : globSync("test/**/*.test.js").sort((a, b) => weightOf(b) - weightOf(a));
const { editors = [], others = [] } = Object.groupBy(files, (file) =>
  file.includes("/views/") ? "editors" : "others",
);

const results = [{ passed: checks.length - failedChecks, failed: failedChecks }];
if (editors.length > 0) results.push(await runSuites(editors, 2));
if (others.length > 0) results.push(await runSuites(others, 4));
summarize(results);

function weightOf(file) {
  return /bad-day|live-run|providers\.test|chaos|herdr\.test|backends|package\.|replay|round-trip|sequences|docs\./.test(
    file,
  )
    ? Number.MAX_SAFE_INTEGER
    : statSync(file).size;
}
