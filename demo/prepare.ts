import { cp, mkdtemp, realpath, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { model, provider } from "./model/server.ts";

export interface Demo {
  /** The folder that holds everything that the demo writes. */
  folder: string;
  project: string;
  workflow: string;
  /** Points pi at the scripted model, and keeps the demo out of the user's own settings and store. */
  env: Record<string, string>;
}

/** Copies the sample project to a new folder, as a repository with one commit. */
export async function copySampleProject(demoFolder: string, project: string): Promise<void> {
  await cp(join(demoFolder, "project"), project, { recursive: true });

  const env = { GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };
  const git = execa({ cwd: project, env });
  await git`git init --quiet --initial-branch=main`;
  await git`git add --all`;
  await git`git -c ${"user.name=Pi Lanes"} -c user.email=pi-lanes@localhost commit --quiet --message ${"Add the basket"}`;
}

export async function prepareDemo(demoFolder: string): Promise<Demo> {
  const folder = await realpath(await mkdtemp(join(tmpdir(), "pi-lanes-demo-")));
  const project = join(folder, "basket");
  const agent = join(folder, "pi");

  await copySampleProject(demoFolder, project);
  await cp(join(demoFolder, "model"), join(agent, "extensions", "stand-in"), { recursive: true });
  await writeFile(
    join(agent, "settings.json"),
    JSON.stringify({ defaultProvider: provider, defaultModel: model }),
  );

  const env = { PI_CODING_AGENT_DIR: agent, PI_LANES_HOME: join(folder, "lanes"), PI_OFFLINE: "1" };
  return { folder, project, workflow: "two-features", env };
}
