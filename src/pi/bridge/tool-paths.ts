import { lstatSync, readlinkSync, realpathSync, type Stats } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { fileURLToPath } from "node:url";
import { resolveUserPath } from "../../platform/environment.ts";

// Which file a call to `edit` or `write` would change. pi does not export its own rules, which are in its
// `core/tools/path-utils`, so they are repeated here.

/** As many as Linux follows. */
const maxLinks = 40;

/** The absolute path that the tool would open. `edit` takes the first spelling that exists. */
export function pathOpenedBy(tool: "edit" | "write", given: string, cwd: string): string {
  const path = given.startsWith("file://") ? fileURLToPath(given) : given;
  const absolute = (spelling: string): string => resolveUserPath(spelling, process.env, cwd);
  return (tool === "edit" && spellingsOf(path).map(absolute).find(entryAt)) || absolute(path);
}

/** The path as it was given, and then as macOS may have spelled it. */
function spellingsOf(path: string): string[] {
  return [path, path.replace(/[\u00A0\u2000-\u200A\u202F\u205F\u3000]/g, " ")].flatMap((form) => [
    form,
    form.replace(/ (AM|PM)\./gi, "\u202F$1."),
    form.normalize("NFD"),
    form.replaceAll("'", "\u2019"),
    form.normalize("NFD").replaceAll("'", "\u2019"),
  ]);
}

/** The real path that a write would reach. Unlike `realPathOf`, it follows a link whose target does not exist yet. */
export function followLinks(path: string, linksLeft = maxLinks): string {
  if (dirname(path) === path) return path;

  const folder = followLinks(dirname(path), linksLeft);
  const place = join(folder, basename(path));
  const entry = entryAt(place);
  if (!entry) return place;
  // Where the file system ignores case, this gives the name as it is stored.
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
    // What we cannot reach, the tool cannot reach either, and its own error says why.
    return undefined;
  }
}
