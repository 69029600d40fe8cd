import { lstat, readdir, realpath } from "node:fs/promises";
import { basename, dirname, extname, join } from "node:path";
import { hasCode, messageOf } from "../../base/errors.ts";
import { isWithin } from "../../platform/project.ts";
import { isText } from "./file-names.ts";

/** Other things in a folder of agents: skills, a README, hidden files, and the old chain files of pi-subagents. */
const notAgents = /^(skills|node_modules|(SKILL|README)\..*|\..*|.*\.chain\.md)$/;

export interface Listing {
  /** The files that may be meant as agents. */
  files: string[];
  /** The folders that could not be listed, and that may hold more agents. */
  unreadable: { folder: string; cause: string }[];
}

/** Lists a folder and its subfolders. It follows links, but enters no folder twice. */
export async function listAgentFolder(top: string, excluded: string[]): Promise<Listing> {
  const listing: Listing = { files: [], unreadable: [] };
  const entered = new Set<string>();
  const isExcluded = (path: string): boolean => excluded.some((each) => isWithin(each, path));

  async function enter(folder: string): Promise<void> {
    const real = await resolveLinks(folder);
    if (entered.has(real) || isExcluded(real)) return;
    entered.add(real);

    try {
      for (const entry of await readdir(folder, { withFileTypes: true })) {
        const path = join(folder, entry.name);
        if (notAgents.test(entry.name)) continue;
        if (isText(entry.name) && !entry.isDirectory()) listing.files.push(path);
        else if (!entry.isFile()) await enter(path);
      }
    } catch (error) {
      const cause = await whyUnreadable(folder, error);
      if (cause) listing.unreadable.push({ folder, cause });
    }
  }

  await enter(top);
  listing.files.sort();
  return listing;
}

/** Resolves as much of a path as exists, so that a broken link can be excluded like any folder. */
export async function resolveLinks(path: string): Promise<string> {
  if (dirname(path) === path) return path;
  return realpath(path).catch(async () => join(await resolveLinks(dirname(path)), basename(path)));
}

/** Returns why a folder cannot be read. A missing folder is no problem, but a link to a missing folder is one. */
async function whyUnreadable(folder: string, error: unknown): Promise<string | undefined> {
  if (hasCode(error, "ENOTDIR")) return undefined;
  if (!hasCode(error, "ENOENT")) return messageOf(error);

  // If this fails too, nothing is at that path.
  const isLink = (await lstat(folder).catch(() => undefined))?.isSymbolicLink();
  return isLink && extname(folder) === "" ? "it is a link to something that does not exist" : undefined;
}
