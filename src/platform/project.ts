import { existsSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { LanesError } from "../base/errors.ts";
import { digestOf } from "../base/ids.ts";
import { agentDirectory, resolveUserPath } from "./environment.ts";
import type { ProcessIdentity } from "./processes.ts";
import { checkoutId, findStore, gitDirectoryIn, readIfPresent, readStoreOwner } from "./store-lookup.ts";

export interface Project {
  /** The real path of git's top level, or of the folder itself outside git. */
  root: string;
  /** The project's folder in `PI_LANES_HOME`. */
  store: string;
}

/** A file in the git directory of each of our worktrees. It holds the root of the worktree's project. */
export const sourceMarker = "pi-lanes-project";

/** Finds the project that holds a folder. It starts no process and writes nothing, so any window can call it. */
export function locateProject(folder: string, env: NodeJS.ProcessEnv): Project {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
    throw new LanesError("bad_input", `There is no folder ${folder}. Check the path.`);
  }

  const real = realpathSync.native(folder);
  const checkout = enclosingCheckout(real);
  const root = checkout ? (readSourceMarker(checkout) ?? checkout) : real;

  const home = env.PI_LANES_HOME
    ? resolveUserPath(env.PI_LANES_HOME, env)
    : join(agentDirectory(env), "lanes");
  return { root, store: locateStore(root, resolveRealPath(home)) };
}

function locateStore(root: string, home: string): string {
  const name = basename(root)
    .replace(/[^\w-]+/g, "-")
    .slice(0, 40);
  return findStore(root, home, `${name}-${shortHash(root)}`);
}

export function isOwnedByItsCheckout({ root, store }: Project): boolean {
  const owner = readStoreOwner(store);
  return owner?.root === root && owner.id === checkoutId(root);
}

/** Throws if the checkout has been moved, removed or replaced by another since the project was located. */
export function checkIsInPlace(project: Project): void {
  const { root, store } = project;
  if (isOwnedByItsCheckout(project) || (existsSync(root) && locateStore(root, dirname(store)) === store))
    return;

  throw new LanesError(
    "checkout_moved",
    `The checkout that these runs belong to is no longer at ${root}. Open the checkout in its new place, or run "pi-lanes status" there. Its runs then continue there.`,
  );
}

/** Resolves the links in a path, even if the end of the path does not exist yet. */
export function resolveRealPath(path: string): string {
  return existsSync(path) ? realpathSync.native(path) : join(resolveRealPath(dirname(path)), basename(path));
}

export function enclosingCheckout(folder: string): string | undefined {
  if (existsSync(join(folder, ".git"))) return folder;
  return dirname(folder) === folder ? undefined : enclosingCheckout(dirname(folder));
}

function readSourceMarker(checkout: string): string | undefined {
  const gitDirectory = gitDirectoryIn(checkout);
  return gitDirectory && readIfPresent(join(gitDirectory, sourceMarker));
}

/** Returns whether a path is the folder or is inside it. Both must be absolute. */
export function isWithin(folder: string, path: string): boolean {
  return join(path, "/").startsWith(join(folder, "/"));
}

export function shortHash(text: string): string {
  return digestOf(text).slice(0, 12);
}

/** Returns the file that holds the path of the host's socket. */
export function addressFile(store: string): string {
  return join(store, "host-address");
}

export function journalFile(store: string): string {
  return join(store, "journal.db");
}

export function hostLogFile(store: string): string {
  return join(store, "host.log");
}

/** Returns the folder that holds an empty file for each run that has work left. */
export function activeRunsFolder(store: string): string {
  return join(store, "runs", ".active-runs");
}

export interface LeadPresence {
  /** The pi process that has the session open, or had it open when the process was killed. */
  pi?: ProcessIdentity;
  /** The lead's open runs. They are listed only while its session is not saved. */
  runs: string[];
}

/** Returns the path of the file that holds a `LeadPresence`. */
export function leadFile(store: string, lead: string): string {
  return join(store, "leads", shortHash(lead));
}

export function hasStore(project: Project): boolean {
  return existsSync(project.store);
}

/**
 * Returns the folder that lists a lead's resumed runs. A lead stops following a run once it has read the result. If the
 * run is resumed, the host creates an empty file here, named after the run, and the lead follows the run again.
 */
export function resumedRunsFolder(store: string, lead: string): string {
  return join(store, "leads", `${shortHash(lead)}.resumed`);
}

interface FoundWorktree {
  path: string;
  gitDirectory: string;
  commonDirectory: string;
  projectRoot: string;
}

/** Finds the worktree of ours that holds a real path, also from inside a submodule. It starts no process. */
export function enclosingWorktree(folder: string): FoundWorktree | undefined {
  const path = enclosingCheckout(folder);
  if (!path) return undefined;

  const gitDirectory = gitDirectoryIn(path);
  const projectRoot = gitDirectory && readIfPresent(join(gitDirectory, sourceMarker));
  if (projectRoot)
    return { path, gitDirectory, commonDirectory: dirname(dirname(gitDirectory)), projectRoot };
  return dirname(path) === path ? undefined : enclosingWorktree(dirname(path));
}
