import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { ifMissing } from "../../../base/errors.ts";
import { gitDirectoryOf, type WorktreePlace } from "../../git/repository.ts";
import { ownStashRef } from "../../git/wrapper.ts";

/**
 * Returns the commits of a worktree's own stash entries, newest first. It starts no process: the git wrapper keeps
 * the entries in a plain reflog file, whichever format the repository has for its refs.
 */
export async function ownStashes(place: WorktreePlace): Promise<string[]> {
  const log = await readFile(join(gitDirectoryOf(place), "logs", ownStashRef), "utf8").catch(ifMissing);
  // Each line starts with the commit of the previous entry, followed by the commit of this entry.
  return (log ?? "")
    .split("\n")
    .flatMap((line) => /^[0-9a-f]+ ([0-9a-f]+) /.exec(line)?.[1] ?? [])
    .reverse();
}
