#!/usr/bin/env node
import { enableCompileCache } from "node:module";
import { isAtLeast, oldestNode } from "../base/version.ts";

// Nothing else is loaded until the version is known: on an old Node, our dependencies fail obscurely.
if (isAtLeast(process.versions.node, oldestNode)) {
  // The program is a file of its own, so that this covers it.
  enableCompileCache();
  void import("./program.ts").then(({ main }) => main(process.argv));
} else {
  const message = `Pi Lanes needs Node ${oldestNode} or later, as pi does, and ${process.execPath} is ${process.versions.node}. Install a newer Node and put it first on PATH.`;

  if (process.argv.includes("--json")) console.log(JSON.stringify({ error: { code: "old_node", message } }));
  else console.error(message);
  process.exitCode = 1;
}
