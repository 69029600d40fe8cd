#!/usr/bin/env node
import { isAtLeast, oldestNode } from "../protocol/version.ts";

// Nothing else is loaded until the version is known: on an old Node, our dependencies fail obscurely.
if (isAtLeast(process.versions.node, oldestNode)) {
  void import("./program.ts").then(({ main }) => main(process.argv));
} else {
  const message = `Pi Lanes needs Node ${oldestNode} or later, as pi does, and ${process.execPath} is ${process.versions.node}. Install a newer Node and put it first on PATH.`;

  if (process.argv.includes("--json")) console.log(JSON.stringify({ error: { code: "old_node", message } }));
  else console.error(message);
  process.exitCode = 1;
}
