import { lstatSync, readlinkSync, realpathSync, type Stats } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { fileURLToPath } from "node:url";
import { resolveUserPath } from "../../platform/environment.ts";

// Finds the file that a call to `edit` or `write` would change. pi does not export its rules for this, which are in its
// `core/tools/path-utils`, so they are repeated here.

/** Linux follows the same number of links. */
const maxLinks = 40;

/** Returns the absolute path that the tool would open. `edit` takes the first spelling that exists. */
export function pathOpenedBy(tool: "edit" | "write", given: string, cwd: string): string {
  const path = given.startsWith("file://") ? fileURLToPath(given) : given;
  const absolute = (spelling: string): string => resolveUserPath(spelling, process.env, cwd);
  return (tool === "edit" && spellingsOf(path).map(absolute).find(entryAt)) || absolute(path);
}

/** Returns the path as it was given, followed by the spellings that macOS may have used. */
function spellingsOf(path: string): string[] {
  return [path, path.replace(/[\u00A0\u2000-\u200A\u202F\u205F\u3000]/g, " ")].flatMap((form) => [
    form,
    form.replace(/ (AM|PM)\./gi, "\u202F$1."),
    form.normalize("NFD"),
    form.replaceAll("'", "\u2019"),
    form.normalize("NFD").replaceAll("'", "\u2019"),
  ]);
}

/** Returns the real path that a write would reach. Unlike `realPathOf`, it follows a link to a missing target. */
export function followLinks(path: string, linksLeft = maxLinks): string {
  if (dirname(path) === path) return path;

  const folder = followLinks(dirname(path), linksLeft);
  const place = join(folder, basename(path));
  const entry = entryAt(place);
  if (!entry) return place;
  // If the file system ignores case, this returns the name as it is stored.
  if (!entry.isSymbolicLink()) return realpathSync.native(place);
  if (linksLeft === 0) throw new Error(`The path ${path} leads through too many links.`);

  // `join` would remove a ".." before the link in front of it has been followed.
  const target = readlinkSync(place);
  return followLinks(isAbsolute(target) ? target : `${folder}/${target}`, linksLeft - 1);
}

function entryAt(path: string): Stats | undefined {
  try {
    return lstatSync(path);
  } catch {
    // The tool cannot reach this path either, and its own error says why.
    return undefined;
  }
}
