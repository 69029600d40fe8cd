import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { shortHash } from "./project.ts";
import { readIfPresent } from "./store-lookup.ts";

// A host runs from a copy of our files, which stays after its source package is removed. The copy lists its source
// packages, so that the host can tell when they are updated or uninstalled.

const listName = "packages";

/** Returns the build that is installed in a folder. Our own copy, which is named after its build, does not count. */
export function installedBuild(packageFolder: string): string | undefined {
  const build = readIfPresent(join(packageFolder, "dist", "build-id"));
  return build === basename(packageFolder) ? undefined : build;
}

export function notePackage(runtimeFolder: string, packageFolder: string): void {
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
