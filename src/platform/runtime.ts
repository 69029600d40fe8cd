import { spawn } from "node:child_process";
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { readdir, rm, stat, utimes } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { ifMissing, LanesError, messageOf, type Problem } from "../base/errors.ts";
import type { Environment } from "./environment.ts";
import { checkIsInPlace, type Project, shortHash } from "./project.ts";
import { readIfPresent } from "./store-lookup.ts";

/** A copy of our built files that no update will delete, and the program that runs them. */
export interface Runtime {
  /** Node, or VS Code's own binary, which acts as Node under `nodeMode`. */
  node: string;
  folder: string;
}

export const nodeMode = { ELECTRON_RUN_AS_NODE: "1" };

/** By default, V8 lets garbage grow to twice the size of live data, and spends 25 MiB on optimising QuickJS. */
const frugalFlags = ["--max-semi-space-size=1", "--heap-growing-percent=25", "--liftoff-only"];

/** Returns the Node to run. An update of Node or VS Code may remove ours, but pi needs one on PATH anyway. */
export function findNode({ node }: Runtime): string {
  return existsSync(node) ? node : "node";
}

export function runtimeFile(runtime: Runtime, name: string): string {
  return join(runtime.folder, "dist", name);
}

/** Copies the installed package beside the project's store, once for each build. */
export function installRuntime(packageFolder: string, project: Project): Runtime {
  const build = readFileSync(join(packageFolder, "dist", "build-id"), "utf8");
  const folder = join(dirname(project.store), "runtime", build);

  try {
    if (!existsSync(folder)) copyAtomically(packageFolder, folder);
    notePackage(folder, packageFolder);
  } catch (error) {
    throw unwritableStore(dirname(project.store), error);
  }
  return { node: process.execPath, folder };
}

function copyAtomically(packageFolder: string, folder: string): void {
  mkdirSync(dirname(folder), { recursive: true, mode: 0o700 });
  const staging = mkdtempSync(`${folder}.`);

  try {
    for (const part of ["dist", "resources"]) {
      cpSync(join(packageFolder, part), join(staging, part), { recursive: true });
    }
    renameSync(staging, folder);
  } catch (error) {
    rmSync(staging, { recursive: true, force: true });
    // Another process may have installed the same build meanwhile.
    if (!existsSync(folder)) throw error;
  }
}

export function unwritableStore(folder: string, cause: unknown): LanesError {
  return new LanesError(
    "store_unwritable",
    `Cannot write to the store in ${folder}: ${messageOf(cause)}. Free some disk space or fix the folder's permissions.`,
    cause,
  );
}

/** Starts `serve`, detached, and resolves when the project has any host. Rejects if the store cannot be opened. */
export async function startServe(runtime: Runtime, project: Project, env: Environment): Promise<void> {
  // `serve` gets only the path, so it would host whichever checkout is there now.
  checkIsInPlace(project);

  const args = [runtimeFile(runtime, "cli.cjs"), "-C", project.root, "serve", "--on-demand", "--json"];
  const serve = spawn(findNode(runtime), [...frugalFlags, ...args], {
    cwd: runtime.folder,
    env: { ...env, ...nodeMode, PI_LANES_HOME: dirname(project.store) },
    detached: true,
    stdio: ["ignore", "pipe", "ignore"],
  });
  serve.unref();

  const firstLine = await new Promise<string | undefined>((resolve, reject) => {
    createInterface(serve.stdout).once("line", resolve).once("close", resolve);
    serve.once("error", reject);
  });
  serve.stdout.destroy();

  // If the process died without output, that is no error here. The caller tries to connect, and starts another.
  const { error } = JSON.parse(firstLine ?? "{}") as { error?: Problem };
  if (error) throw new LanesError(error.code, error.message);
}

/** Protects a copy from `removeUnusedRuntimes`. Each host calls this when it starts, and once a day. */
export async function markInUse({ folder }: Runtime): Promise<void> {
  await utimes(folder, new Date(), new Date());
}

/** Removes the old copies that updates leave behind. All projects share them, and a copy is made again if needed. */
export async function removeUnusedRuntimes({ folder }: Runtime, cutoff: number): Promise<void> {
  for (const name of await readdir(dirname(folder))) {
    const copy = join(dirname(folder), name);
    const usedAt = (await stat(copy).catch(ifMissing))?.mtimeMs ?? Infinity;
    if (copy !== folder && usedAt < cutoff) await rm(copy, { recursive: true, force: true });
  }
}

// A host runs from a copy of our files, which stays after its source package is removed. The copy lists its source
// packages, so that the host can tell when they are updated or uninstalled.

const listName = "packages";

/** Returns the build that is installed in a folder. Our own copy, which is named after its build, does not count. */
export function installedBuild(packageFolder: string): string | undefined {
  const build = readIfPresent(join(packageFolder, "dist", "build-id"));
  return build === basename(packageFolder) ? undefined : build;
}

function notePackage(runtimeFolder: string, packageFolder: string): void {
  const file = join(runtimeFolder, listName, shortHash(packageFolder));
  if (existsSync(file) || !installedBuild(packageFolder)) return;

  mkdirSync(join(runtimeFolder, listName), { recursive: true });
  writeFileSync(file, packageFolder);
}

/** Checks the source packages of a copy. `changed` means that they now hold another build. */
export function readInstallationState(runtimeFolder: string): "current" | "changed" | "removed" {
  try {
    const list = join(runtimeFolder, listName);
    const builds = readdirSync(list).map((name) => installedBuild(readIfPresent(join(list, name)) ?? ""));
    if (builds.length === 0 || builds.includes(basename(runtimeFolder))) return "current";
    return builds.some(Boolean) ? "changed" : "removed";
  } catch {
    // If we cannot read the list, we have no proof that the package was removed.
    return "current";
  }
}
