import { rmSync } from "node:fs";
import { join } from "node:path";
import { Catalog } from "../../src/config/agents/catalog.ts";
import { readSettings } from "../../src/config/settings.ts";
import { repository, scratchFolder, writeFiles } from "./world.js";

export function agentFile(frontmatter, body = "Prompt.") {
  return `---\n${frontmatter}\n---\n${body}\n`;
}

/** Gives each test of a suite a scratch home, with pi's agent directory in `user` and a project in `project`. */
export function eachWithAgentFiles() {
  const { HOME } = process.env;
  const home = {
    async load(files, trusted = true) {
      writeFiles(home.folder, files);
      const scope = {
        agentDirectory: join(home.folder, "user"),
        root: join(home.folder, "project"),
        trusted,
      };
      return Catalog.load({ folder: repository }, scope, await readSettings(scope));
    },
  };

  beforeEach(() => {
    home.folder = scratchFolder();
    process.env.HOME = home.folder;
  });
  afterEach(() => {
    process.env.HOME = HOME;
    rmSync(home.folder, { recursive: true });
  });
  return home;
}
