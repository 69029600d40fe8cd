// `npm run bench -- [NAME...]`: runs the named benchmarks in bench/, or all of them.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { ensureBuilt, ensureGitAndTmux, ensureNode, root } from "./toolchain.js";

await ensureNode();
ensureGitAndTmux();
ensureBuilt();

const named = process.argv.slice(2).map((name) => `${name}.js`);
for (const file of named.length > 0
  ? named
  : readdirSync(join(root, "bench")).filter((name) => name.endsWith(".js")))
  await import(`../bench/${file}`);
