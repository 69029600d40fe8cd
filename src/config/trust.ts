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

/** The files that are used only in a trusted project. */
const guarded = [...guardedByPi, join(".pi", "agents")];

function withAncestors(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [folder, ...withAncestors(dirname(folder))];
}

/** Returns the folder and its ancestors up to the root, without the root. */
function foldersBelow(root: string, folder: string): string[] {
  const ancestors = withAncestors(folder);
  return ancestors.slice(0, Math.max(0, ancestors.indexOf(root)));
}

async function nearestDecision(agentDirectory: string, folders: string[]): Promise<boolean | undefined> {
  const decisions = await readPiFile(join(agentDirectory, "trust.json"), trustFile);
  return folders.map((path) => decisions[path]).find((decision) => typeof decision === "boolean");
}

/** Returns pi's nearest saved decision for a real path, or else its default. `undefined` means that pi would ask. */
export async function savedTrust(agentDirectory: string, folder: string): Promise<boolean | undefined> {
  const nearest = await nearestDecision(agentDirectory, withAncestors(folder));
  if (nearest !== undefined) return nearest;

  const { defaultProjectTrust } = await readSettingsIn(agentDirectory);
  return defaultProjectTrust === "always" || (defaultProjectTrust === "never" ? false : undefined);
}

export const untrustedNotice =
  'The project is not trusted, so its pi settings, extensions and agents are not loaded. To use them, run with "--approve" or enter /trust in pi.';

/** Returns whether a run trusts a folder. Its trust covers only its project, without folders that pi distrusts. */
export async function trustWithin(
  { agentDirectory, root, trusted }: Scope,
  folder: string,
): Promise<boolean> {
  if (!withAncestors(folder).includes(root)) return (await savedTrust(agentDirectory, folder)) === true;
  return trusted && (await nearestDecision(agentDirectory, foldersBelow(root, folder))) !== false;
}

/** Returns the nearest folder below the project's root that has its own pi files, unless the user distrusts it. */
export async function nestedProject(
  agentDirectory: string,
  root: string,
  cwd: string,
): Promise<string | undefined> {
  const folders = foldersBelow(root, cwd);
  if ((await nearestDecision(agentDirectory, folders)) === false) return undefined;
  return folders.find((folder) => [".pi", ".agents"].some((name) => existsSync(join(folder, name))));
}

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

/** Saves the user's answer in pi's own file, under pi's lock, so that `/trust` can change it. */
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

export async function userScope({ root }: Project, env: Environment): Promise<Scope> {
  const directory = agentDirectoryOf(env);
  return { agentDirectory: directory, root, trusted: (await savedTrust(directory, root)) === true };
}
