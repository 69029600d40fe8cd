// `npm test`: Biome, tsc and the mocha suites. With paths after `--`, only those test files.
import {
  ensureBuilt,
  ensureChromium,
  ensureCodeServer,
  ensureGitAndTmux,
  ensureNode,
  ensurePs,
  root,
  run,
} from "./toolchain.js";

await ensureNode();
ensureGitAndTmux();
ensurePs();
ensureChromium();
ensureCodeServer();
ensureBuilt();

const { globSync, rmSync } = await import("node:fs");
const { default: Mocha } = await import("mocha");
const { packExtension } = await import("./code-server.js");

process.chdir(root);
const chosen = process.argv.slice(2);
const checks = chosen.length > 0 ? [] : [["biome", "ci", "--error-on-warnings"], ["tsc"]];
const failedChecks = checks.filter(([name, ...args]) => !run(`node_modules/.bin/${name}`, args)).length;

rmSync(".tools/runtime", { recursive: true, force: true });
await packExtension();

const mocha = new Mocha({ timeout: 180_000, slow: 30_000, parallel: true, jobs: 2, forbidOnly: true });
mocha.files = chosen.length > 0 ? chosen : globSync("test/**/*.test.js").sort().reverse();

const runner = mocha.run((failures) => {
  const { passes, pending } = runner.stats;
  const failed = failures + failedChecks;

  console.log(
    `${passes + checks.length - failedChecks} passed, ${failed} failed${pending > 0 ? `, ${pending} skipped` : ""}`,
  );
  process.exitCode = failed > 0 || passes === 0 ? 1 : 0;
});
