#!/usr/bin/env node
import { enableCompileCache } from "node:module";
import { isAtLeast, oldestNode } from "../base/version.ts";

// Check the version before loading anything else. On an old Node, our dependencies fail with unclear errors.
if (isAtLeast(process.versions.node, oldestNode)) {
  // The program is a separate file, so that the compile cache covers it.
  enableCompileCache();
  void import("./program.ts").then(({ main }) => main(process.argv));
} else {
  const message = `Pi Lanes needs Node ${oldestNode} or later, as pi does, and ${process.execPath} is ${process.versions.node}. Install a newer Node and put it first on PATH.`;

  if (process.argv.includes("--json")) console.log(JSON.stringify({ error: { code: "old_node", message } }));
  else console.error(message);
  process.exitCode = 1;
}
