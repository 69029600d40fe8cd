import { createHash } from "node:crypto";
import { existsSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { LanesError } from "../base/errors.ts";
import { agentDirectory, resolveUserPath } from "./environment.ts";
import type { ProcessIdentity } from "./processes.ts";
import { checkoutId, findStore, gitDirectoryIn, ownerOfStore, readIfPresent } from "./store-lookup.ts";

export interface Project {
  /** The real path of git's top level, else of the folder. */
  root: string;
  /** The project's folder in `PI_LANES_HOME`. */
  store: string;
}

/** In the git directory of each worktree that we made: the root of the project that it belongs to. */
export const sourceMarker = "pi-lanes-project";

/** Finds the project that holds a folder. It starts no process and writes nothing, so that any window can afford to ask. */
export function locateProject(folder: string, env: NodeJS.ProcessEnv): Project {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
    throw new LanesError("bad_input", `There is no folder ${folder}. Check the path.`);
  }

  const real = realpathSync.native(folder);
  const checkout = enclosingCheckout(real);
  const root = checkout ? (sourceOf(checkout) ?? checkout) : real;

  const home = env.PI_LANES_HOME
    ? resolveUserPath(env.PI_LANES_HOME, env)
    : join(agentDirectory(env), "lanes");
  return { root, store: storeOf(root, realPathOf(home)) };
}

function storeOf(root: string, home: string): string {
  const name = basename(root)
    .replace(/[^\w-]+/g, "-")
    .slice(0, 40);
  return findStore(root, home, `${name}-${shortHash(root)}`);
}

/** Whether the store names the checkout at the project's root as its owner. */
export function isOwnedByItsCheckout({ root, store }: Project): boolean {
  const owner = ownerOfStore(store);
  return owner?.root === root && owner.id === checkoutId(root);
}

/** Throws if the checkout has been moved, removed or replaced by another since the project was located. */
export function checkIsInPlace(project: Project): void {
  const { root, store } = project;
  if (isOwnedByItsCheckout(project) || (existsSync(root) && storeOf(root, dirname(store)) === store)) return;

  throw new LanesError(
    "checkout_moved",
    `The checkout that these runs belong to is no longer at ${root}. Open it, or run "pi-lanes status" in it, where it is now. Its runs then continue there.`,
  );
}

/** Also of a path that has yet to be made. */
export function realPathOf(path: string): string {
  return existsSync(path) ? realpathSync.native(path) : join(realPathOf(dirname(path)), basename(path));
}

/** The top level of the git checkout that holds a real path. */
export function enclosingCheckout(folder: string): string | undefined {
  if (existsSync(join(folder, ".git"))) return folder;
  return dirname(folder) === folder ? undefined : enclosingCheckout(dirname(folder));
}

function sourceOf(checkout: string): string | undefined {
  const gitDirectory = gitDirectoryIn(checkout);
  return gitDirectory && readIfPresent(join(gitDirectory, sourceMarker));
}

/** Whether a path is the folder or lies in it. Both must be absolute. */
export function isWithin(folder: string, path: string): boolean {
  return join(path, "/").startsWith(join(folder, "/"));
}

export function shortHash(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 12);
}

/** Holds the path of the host's socket. */
export function addressFile(store: string): string {
  return join(store, "host-address");
}

export function journalFile(store: string): string {
  return join(store, "journal.db");
}

export function hostLogFile(store: string): string {
  return join(store, "host.log");
}

/** Holds an empty file for each run that has work left. */
export function activeRunsFolder(store: string): string {
  return join(store, "runs", ".active-runs");
}

export interface LeadPresence {
  /** The pi that has the session open, or was killed with it. */
  pi?: ProcessIdentity;
  /** Its open runs, for as long as the session is not saved. */
  runs: string[];
}

/** Holds a `LeadPresence`. */
export function leadFile(store: string, lead: string): string {
  return join(store, "leads", shortHash(lead));
}

/** Whether anything has ever been hosted for the project. */
export function hasStore(project: Project): boolean {
  return existsSync(project.store);
}
