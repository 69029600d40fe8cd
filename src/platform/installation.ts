import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { shortHash } from "./project.ts";
import { readIfPresent } from "./store-lookup.ts";

// A host runs from a copy of our files, which outlasts the package that it was made from. The copy lists those
// packages, so that the host can tell when they have been updated or uninstalled.

const listName = "packages";

/** The build that is installed in a folder now. A copy of ours, which is named after its build, is no installation. */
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

/** `changed` means that a package which this copy came from now holds another build. */
export function installationOf(runtimeFolder: string): "current" | "changed" | "removed" {
  try {
    const list = join(runtimeFolder, listName);
    const builds = readdirSync(list).map((name) => installedBuild(readIfPresent(join(list, name)) ?? ""));
    if (builds.length === 0 || builds.includes(basename(runtimeFolder))) return "current";
    return builds.some(Boolean) ? "changed" : "removed";
  } catch {
    // What we cannot look at is not known to be gone.
    return "current";
  }
}
