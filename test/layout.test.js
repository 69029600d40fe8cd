import assert from "node:assert/strict";
import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { repository, scratchFolder, writeFiles } from "./support/world.js";

const imports = [
  ["protocol/a.ts", "../checks/script.ts", false],
  ["checks/a.ts", "../orchestrator/orchestrator.ts", false],
  ["orchestrator/store/a.ts", "vscode", false],
  ["orchestrator/b.ts", "../pi/launcher.ts", false],
  ["views/runs/a.ts", "../../orchestrator/store/runs.ts", false],
  ["cli/a.ts", "../orchestrator/orchestrator.ts", false],
  ["cli/b.ts", "../views/text.ts", false],
  ["pi/a.ts", "../cli/tree.ts", false],
  ["views/b.ts", "vscode", true],
  ["pi/b.ts", "../protocol/client.ts", true],
  ["cli/commands/serve.ts", "../../orchestrator/orchestrator.ts", true],
];

describe("the linter", () => {
  it("refuses exactly the imports that the architecture forbids", async () => {
    const folder = scratchFolder();
    for (const file of ["biome.json", ".gitignore"]) cpSync(join(repository, file), join(folder, file));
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
