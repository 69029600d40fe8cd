import { dirname, join } from "node:path";
import { enclosingCheckout, sourceMarker } from "./project.ts";
import { gitDirectoryIn, readIfPresent } from "./store-lookup.ts";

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
