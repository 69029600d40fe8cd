import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { lock } from "proper-lockfile";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import type { Environment } from "../platform/environment.ts";
import { agentDirectory as agentDirectoryOf } from "../platform/environment.ts";
import type { Project } from "../platform/project.ts";
import { guardedByPi } from "./guarded-files.ts";
import { readPiFile, readSettingsIn, type Scope } from "./settings.ts";

const trustFile = z.record(z.string(), z.boolean().nullable());

/** What counts only in a trusted project. */
const guarded = [...guardedByPi, join(".pi", "agents")];

function withAncestors(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [folder, ...withAncestors(dirname(folder))];
}

/** From the folder up to the root, which is left out. */
function foldersBelow(root: string, folder: string): string[] {
  const ancestors = withAncestors(folder);
  return ancestors.slice(0, Math.max(0, ancestors.indexOf(root)));
}

async function nearestDecision(agentDirectory: string, folders: string[]): Promise<boolean | undefined> {
  const decisions = await readPiFile(join(agentDirectory, "trust.json"), trustFile);
  return folders.map((path) => decisions[path]).find((decision) => typeof decision === "boolean");
}

/** pi's decision for a real path: the nearest saved one, else its default. `undefined` if it would ask. */
export async function savedTrust(agentDirectory: string, folder: string): Promise<boolean | undefined> {
  const nearest = await nearestDecision(agentDirectory, withAncestors(folder));
  if (nearest !== undefined) return nearest;

  const { defaultProjectTrust } = await readSettingsIn(agentDirectory);
  return defaultProjectTrust === "always" || (defaultProjectTrust === "never" ? false : undefined);
}

export const untrustedNotice =
  'The project is not trusted, so its pi settings, extensions and agents are left out. To use them, run with "--approve" or enter /trust in pi.';

/** A run's trust covers no folder outside its project, and none inside that the person has told pi to distrust. */
export async function trustWithin(
  { agentDirectory, root, trusted }: Scope,
  folder: string,
): Promise<boolean> {
  if (!withAncestors(folder).includes(root)) return (await savedTrust(agentDirectory, folder)) === true;
  return trusted && (await nearestDecision(agentDirectory, foldersBelow(root, folder))) !== false;
}

/** The nearest folder below the project's root that has pi files of its own, unless the person distrusts it. */
export async function nestedProject(
  agentDirectory: string,
  root: string,
  cwd: string,
): Promise<string | undefined> {
  const folders = foldersBelow(root, cwd);
  if ((await nearestDecision(agentDirectory, folders)) === false) return undefined;
  return folders.find((folder) => [".pi", ".agents"].some((name) => existsSync(join(folder, name))));
}

/** Whether trust makes any difference to a run in this folder of the project. */
export function needsTrust(root: string, cwd: string): boolean {
  const notHome = (folder: string): boolean => folder !== homedir();
  const folders = [root, ...foldersBelow(root, cwd)];
  const paths = [
    ...[...folders, cwd].flatMap((folder) => guarded.map((name) => join(folder, name))),
    ...folders.filter(notHome).map((folder) => join(folder, ".agents")),
    ...withAncestors(cwd)
      .filter(notHome)
      .map((folder) => join(folder, ".agents", "skills")),
  ];
  return paths.some((path) => existsSync(path));
}

/** Saves the person's answer where pi saves its own, under pi's lock, so that `/trust` can change it. */
export async function saveTrust(agentDirectory: string, root: string, trusted: boolean): Promise<void> {
  const file = join(agentDirectory, "trust.json");
  await mkdir(agentDirectory, { recursive: true });
  const release = await lock(agentDirectory, { realpath: false, lockfilePath: `${file}.lock`, retries: 4 });

  try {
    const decisions = { ...(await readPiFile(file, trustFile)), [root]: trusted };
    await writeFileAtomic(file, `${JSON.stringify(decisions, null, 2)}\n`);
  } finally {
    await release();
  }
}

/** The scope for something that a person does outside any run. */
export async function userScope({ root }: Project, env: Environment): Promise<Scope> {
  const directory = agentDirectoryOf(env);
  return { agentDirectory: directory, root, trusted: (await savedTrust(directory, root)) === true };
}
