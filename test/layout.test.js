import assert from "node:assert/strict";
import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { repository, scratchFolder, writeFiles } from "./support/world.js";

const imports = [
  ["base/a.ts", "../platform/project.ts", false],
  ["api/a.ts", "../format/runs.ts", false],
  ["config/agents/a.ts", "../../orchestrator/host.ts", false],
  ["orchestrator/storage/a.ts", "vscode", false],
  ["orchestrator/storage/b.ts", "../state/run.ts", false],
  ["orchestrator/domain/a.ts", "node:fs/promises", false],
  ["orchestrator/domain/b.ts", "../storage/journal.ts", false],
  ["orchestrator/children/a.ts", "../adapters/executors/local.ts", false],
  ["orchestrator/children/b.ts", "../../pi-support/session-file.ts", false],
  ["orchestrator/children/c.ts", "../runs/resume.ts", false],
  ["orchestrator/adapters/agents/pi/a.ts", "../../../children/supervisor.ts", false],
  ["views/runs/a.ts", "../../orchestrator/state/runs.ts", false],
  ["cli/a.ts", "../orchestrator/host.ts", false],
  ["cli/b.ts", "../views/text.ts", false],
  ["pi/a.ts", "../cli/table.ts", false],
  ["tools/a.ts", "../pi/inbox.ts", false],
  ["tools/b.ts", "@earendil-works/pi-coding-agent", false],
  ["tools/c.ts", "../pi-support/session-entries.ts", false],
  ["client/a.ts", "../tools/call.ts", false],
  ["config/a.ts", "../tools/call.ts", false],
  ["orchestrator/runs/b.ts", "../../tools/call.ts", false],
  ["tools/d.ts", "../client/client.ts", true],
  ["pi/c.ts", "../tools/call.ts", true],
  ["views/b.ts", "vscode", true],
  ["pi/b.ts", "../client/client.ts", true],
  ["orchestrator/runs/a.ts", "../ports/executor.ts", true],
  ["orchestrator/host.ts", "./adapters/agents/pi/driver.ts", true],
  ["cli/commands/serve.ts", "../../orchestrator/host.ts", true],
];

describe("the linter", () => {
  it("refuses exactly the imports that the architecture forbids", async () => {
    const folder = scratchFolder();
    for (const file of ["biome.json", "biome.layers.json", ".gitignore"])
      cpSync(join(repository, file), join(folder, file));
    writeFiles(
      folder,
      Object.fromEntries(imports.map(([file, target]) => [`src/${file}`, `export * from "${target}";\n`])),
    );

    const biome = join(repository, "node_modules", ".bin", "biome");
    const { stdout } = await execa(biome, ["lint", "--reporter=github", "src"], {
      cwd: folder,
      reject: false,
    });
    rmSync(folder, { recursive: true });

    const refused = [...stdout.matchAll(/noRestrictedImports,file=.*?src\/(.*?),/g)].map(([, file]) => file);
    const forbidden = imports.filter(([, , isAllowed]) => !isAllowed).map(([file]) => file);
    assert.deepEqual(refused.sort(), forbidden.sort());
  });
});
