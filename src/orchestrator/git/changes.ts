import type { ChangedFile } from "../../api/handoffs.ts";
import type { Git } from "./git.ts";
import { absentMode, gitlinkMode } from "./tree.ts";

const kinds: Record<string, ChangedFile["kind"]> = {
  100644: "file",
  100755: "executable",
  120000: "link",
  160000: "submodule",
};
const statuses: Record<string, ChangedFile["status"]> = { A: "added", D: "deleted", R: "renamed" };

/** The list of files and the patch both use these options, so that they agree. */
export const diffOptions = ["-r", "-M", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none"];

export async function changesBetween(git: Git, before: string, after: string): Promise<ChangedFile[]> {
  const records = (
    await git.records("diff-tree", "-z", "--raw", "--numstat", ...diffOptions, before, after)
  ).values();
  const next = (): string => records.next().value ?? "";
  const files: ChangedFile[] = [];
  let counted = 0;

  // Git first prints ":mode mode id id status" and the paths of each file, then the line counts in the same order.
  for (const record of records) {
    if (record.startsWith(":")) {
      const [oldMode, newMode, oldId, newId, letter = ""] = record.slice(1).split(" ");
      const status = statuses[letter.charAt(0)] ?? "modified";
      const from = status === "renamed" ? next() : undefined;
      const path = next();
      const isNew = newMode === gitlinkMode || newMode !== (status === "added" ? "100644" : oldMode);

      files.push({
        status,
        path,
        from,
        kind: isNew ? kinds[newMode ?? ""] : undefined,
        before: blobOf(oldMode, oldId),
        after: blobOf(newMode, newId),
      });
    } else {
      const [added, removed] = record.split("\t");
      const file = files[counted++];
      if (file && added !== "-") file.lines = { added: Number(added), removed: Number(removed) };
      if (file?.status === "renamed") {
        next();
        next();
      }
    }
  }
  return files;
}

function blobOf(mode: string | undefined, id: string | undefined): string | undefined {
  return mode === absentMode || mode === gitlinkMode ? undefined : id;
}

export function sizeOf(files: ChangedFile[]): { files: number; added: number; removed: number } {
  const total = (side: "added" | "removed"): number =>
    files.reduce((sum, { lines }) => sum + (lines?.[side] ?? 0), 0);
  return { files: files.length, added: total("added"), removed: total("removed") };
}
