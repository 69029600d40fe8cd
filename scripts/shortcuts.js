// Optimisations that keep the tests quick on two cores. They do not affect the result of any test.
import { accessSync, constants, mkdtempSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { run, tools } from "./toolchain.js";

/** Builds a start-up snapshot, which conda-forge's Node lacks. Otherwise each process compiles Node's own code. */
export function startNodeFromSnapshot() {
  if (process.config.variables.node_use_node_snapshot) return;

  const [script, blob] = ["empty.cjs", "node.blob"].map((name) => join(tools, name));
  writeFileSync(script, "");
  if (run(process.execPath, ["--snapshot-blob", blob, "--build-snapshot", script]))
    process.env.WORLD_NODE_OPTIONS = `--snapshot-blob=${JSON.stringify(blob)}`;
}

/** Keeps temporary files in memory. The tests kill processes but never the machine, so their files need no disk. */
export function keepScratchInMemory() {
  try {
    const folder = mkdtempSync("/dev/shm/pi-lanes-");
    process.on("exit", () => rmSync(folder, { recursive: true, force: true }));

    writeFileSync(join(folder, "program"), "", { mode: 0o700 });
    accessSync(join(folder, "program"), constants.X_OK);
    const { bavail, bsize } = statfsSync(folder);
    if (bavail * bsize > 4 * 2 ** 30) process.env.TMPDIR = folder;
  } catch {
    // /dev/shm is missing, or programs cannot run from it. The tests then use the usual temporary folder.
  }
}
