import type { ChangedFile } from "../../protocol/runs.ts";
import type { Git } from "./git.ts";
import { gitlinkMode } from "./tree.ts";

export interface Changes {
  files: ChangedFile[];
  /** Submodules that were added or point elsewhere. The commits that they name are not in this repository. */
  gitlinks: string[];
}

const statuses: Record<string, ChangedFile["status"]> = { A: "added", D: "deleted", R: "renamed" };

/** The same for the list of files and for the patch, so that the two agree. */
export const diffOptions = ["-r", "-M", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none"];

export async function changesBetween(git: Git, before: string, after: string): Promise<Changes> {
  const records = (
    await git.records("diff-tree", "-z", "--raw", "--numstat", ...diffOptions, before, after)
  ).values();
  const next = (): string => records.next().value ?? "";
  const changes: Changes = { files: [], gitlinks: [] };
  let counted = 0;

  // First comes ":mode mode id id status" and the paths for each file, then their line counts in that order.
  for (const record of records) {
    if (record.startsWith(":")) {
      const [oldMode, newMode, oldId, newId, letter = ""] = record.slice(1).split(" ");
      const status = statuses[letter.charAt(0)] ?? "modified";
      const from = status === "renamed" ? next() : undefined;
      const path = next();

      changes.files.push({
        status,
        path,
        from,
        before: blobOf(oldMode, oldId),
        after: blobOf(newMode, newId),
      });
      if (newMode === gitlinkMode) changes.gitlinks.push(path);
    } else {
      const [added, removed] = record.split("\t");
      const file = changes.files[counted++];
      if (file && added !== "-") file.lines = { added: Number(added), removed: Number(removed) };
      if (file?.status === "renamed") {
        next();
        next();
      }
    }
  }
  return changes;
}

function blobOf(mode: string | undefined, id: string | undefined): string | undefined {
  return mode === "000000" || mode === gitlinkMode ? undefined : id;
}

export function sizeOf(files: ChangedFile[]): { files: number; added: number; removed: number } {
  const total = (side: "added" | "removed"): number =>
    files.reduce((sum, { lines }) => sum + (lines?.[side] ?? 0), 0);
  return { files: files.length, added: total("added"), removed: total("removed") };
}
