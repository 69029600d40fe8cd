// What keeps the tests quick on two cores. No test can tell the difference.
import { accessSync, constants, mkdtempSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { run, tools } from "./toolchain.js";

/** conda-forge builds Node without its start-up snapshot, so each process would first compile Node itself. */
export function startNodeFromSnapshot() {
  if (process.config.variables.node_use_node_snapshot) return;

  const [script, blob] = ["empty.cjs", "node.blob"].map((name) => join(tools, name));
  writeFileSync(script, "");
  if (run(process.execPath, ["--snapshot-blob", blob, "--build-snapshot", script]))
    process.env.WORLD_NODE_OPTIONS = `--snapshot-blob=${JSON.stringify(blob)}`;
}

/** The tests kill processes and never the machine, so nothing of theirs has to reach a disk. */
export function keepScratchInMemory() {
  try {
    const folder = mkdtempSync("/dev/shm/pi-lanes-");
    process.on("exit", () => rmSync(folder, { recursive: true, force: true }));

    writeFileSync(join(folder, "program"), "", { mode: 0o700 });
    accessSync(join(folder, "program"), constants.X_OK);
    const { bavail, bsize } = statfsSync(folder);
    if (bavail * bsize > 4 * 2 ** 30) process.env.TMPDIR = folder;
  } catch {
    // There is no such place, or no program can run from it. The usual one will do.
  }
}
