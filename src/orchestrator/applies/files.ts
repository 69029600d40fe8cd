import { createHash } from "node:crypto";
import type { Stats } from "node:fs";
import { createReadStream } from "node:fs";
import { lstat, mkdir, readdir, readlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { ifMissing } from "../../protocol/errors.ts";
import { type Name, placeOf, textOf } from "../worktrees/names.ts";

// Single files of a checkout, by their names in git. A link is a file here, and is never followed.

/** What is at a path, unless a link lies on the way to it: that would be a file of some other folder. */
export async function inspect(folder: string, name: Name): Promise<Stats | undefined> {
  const parent = dirname(name);
  if (parent !== "." && !(await inspect(folder, parent))?.isDirectory()) return undefined;
  return lstat(placeOf(folder, name)).catch(ifMissing);
}

export async function fileAt(folder: string, name: Name): Promise<Stats | undefined> {
  const found = await inspect(folder, name);
  return found?.isDirectory() ? undefined : found;
}

/** The same text for the same bytes, kind and executable bit. */
export async function fingerprint(folder: string, name: Name): Promise<string> {
  const found = await fileAt(folder, name);
  const place = placeOf(folder, name);
  if (!found) return "absent";
  if (found.isSymbolicLink()) return `link ${await readlink(place, "latin1")}`;

  const hash = createHash("sha256");
  for await (const chunk of createReadStream(place)) hash.update(chunk);
  return `${found.mode & 0o100} ${hash.digest("hex")}`;
}

/** Makes the folders that a path lies in. Rejects if a file or a link stands where one must be. */
export async function makeRoom(folder: string, name: Name): Promise<void> {
  const parent = dirname(name);
  if (parent === "." || (await inspect(folder, parent))?.isDirectory()) return;

  await makeRoom(folder, parent);
  if (await fileAt(folder, parent)) throw new Error(`${textOf(parent)} is in the way, and is not a folder`);
  await mkdir(placeOf(folder, parent), { recursive: true });
}

/** The folders at any depth inside the one at a path, if there is one. */
export async function foldersInside(folder: string, name: Name): Promise<Name[]> {
  if (!(await inspect(folder, name))?.isDirectory()) return [];

  const found: Name[] = [];
  for (const entry of await readdir(placeOf(folder, name), "latin1")) {
    const inner = join(name, entry);
    if (!(await fileAt(folder, inner))) found.push(inner, ...(await foldersInside(folder, inner)));
  }
  return found;
}
