import { spawn } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from "node:fs";
import { readdir, rm, stat, utimes } from "node:fs/promises";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { ifMissing, LanesError, messageOf, type Problem } from "../base/errors.ts";
import type { Environment } from "./environment.ts";
import { notePackage } from "./installation.ts";
import { checkIsInPlace, type Project } from "./project.ts";

/** A copy of our built files that no update will delete, and the program that runs them. */
export interface Runtime {
  /** Node, or VS Code's own binary, which acts as Node under `nodeMode`. */
  node: string;
  folder: string;
}

export const nodeMode = { ELECTRON_RUN_AS_NODE: "1" };

/** Left to itself, V8 lets garbage grow to twice the size of all else, and spends 25 MiB on optimising QuickJS. */
const frugalFlags = ["--max-semi-space-size=1", "--heap-growing-percent=25", "--liftoff-only"];

/** A host may outlast the Node that it runs on, which an update of that or of VS Code removes. pi needs one on PATH. */
export function nodeOf({ node }: Runtime): string {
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
  );
}

/**
 * Starts `serve`, detached. Resolves once the project has a host, be it that process or another, and
 * rejects with the reason if the store cannot be opened.
 */
export async function startServe(runtime: Runtime, project: Project, env: Environment): Promise<void> {
  // The command goes by the path, and would host whichever checkout is there now.
  checkIsInPlace(project);

  const args = [runtimeFile(runtime, "cli.cjs"), "-C", project.root, "serve", "--on-demand", "--json"];
  const serve = spawn(nodeOf(runtime), [...frugalFlags, ...args], {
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

  // A process that died without a word is no reason to give up: the caller dials, and tries again.
  const { error } = JSON.parse(firstLine ?? "{}") as { error?: Problem };
  if (error) throw new LanesError(error.code, error.message);
}

/** Each host does this as it starts, and daily. */
export async function markInUse({ folder }: Runtime): Promise<void> {
  await utimes(folder, new Date(), new Date());
}

/** Each update leaves a copy of our files, which every project shares. Whoever needs one again makes it again. */
export async function removeUnusedRuntimes({ folder }: Runtime, cutoff: number): Promise<void> {
  for (const name of await readdir(dirname(folder))) {
    const copy = join(dirname(folder), name);
    const usedAt = (await stat(copy).catch(ifMissing))?.mtimeMs ?? Infinity;
    if (copy !== folder && usedAt < cutoff) await rm(copy, { recursive: true, force: true });
  }
}
