import { createHash } from "node:crypto";
import type { Stats } from "node:fs";
import { createReadStream } from "node:fs";
import { lstat, mkdir, readdir, readlink } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { ifMissing } from "../../base/errors.ts";
import { flush, forEachFile } from "../../platform/disk.ts";
import { foldersOf, type GitPath, placeOf, textOf } from "../git/names.ts";

/** The files of a checkout, or of a saved copy, by their names in git. A link is a file here, and is never followed. */
export class Folder {
  readonly path: string;
  private readonly twins: Set<GitPath>;
  private readonly mindsModes: boolean;

  /** `twins` differ from one another only in case. Each counts as present only if it is spelt so on the disk. */
  constructor(path: string, twins: Set<GitPath>, mindsModes = true) {
    this.path = path;
    this.twins = twins;
    this.mindsModes = mindsModes;
  }

  place(name: GitPath): Buffer {
    return placeOf(this.path, name);
  }

  /** What is at a path, unless a link lies on the way to it: that would be a file of some other folder. */
  async inspect(name: GitPath): Promise<Stats | undefined> {
    const parent = dirname(name);
    if (parent !== "." && !(await this.hasFolder(parent))) return undefined;
    if (this.twins.has(name) && !(await readdir(this.place(parent), "latin1")).includes(basename(name)))
      return undefined;
    return lstat(this.place(name)).catch(ifMissing);
  }

  async hasFolder(name: GitPath): Promise<boolean> {
    return (await this.inspect(name))?.isDirectory() ?? false;
  }

  async fileAt(name: GitPath): Promise<Stats | undefined> {
    const found = await this.inspect(name);
    return found?.isDirectory() ? undefined : found;
  }

  /** The same text for the same bytes, kind and, if it `mindsModes`, executable bit. */
  async fingerprint(name: GitPath): Promise<string> {
    const found = await this.fileAt(name);
    if (!found) return "absent";
    if (found.isSymbolicLink()) return `link ${await readlink(this.place(name), "latin1")}`;

    const hash = createHash("sha256");
    for await (const chunk of createReadStream(this.place(name))) hash.update(chunk);
    return `${this.mindsModes && found.mode & 0o100} ${hash.digest("hex")}`;
  }

  /** Makes a folder and those above it. Rejects if a file or a link stands where one must be. */
  async makeFolder(name: GitPath): Promise<void> {
    if (name === "." || (await this.hasFolder(name))) return;

    await this.makeFolder(dirname(name));
    if (await this.fileAt(name)) throw new Error(`${textOf(name)} is in the way, and is not a folder`);
    await mkdir(this.place(name), { recursive: true });
  }

  /** The folders at any depth inside the one at a path, if there is one. */
  async foldersInside(name: GitPath): Promise<GitPath[]> {
    if (!(await this.hasFolder(name))) return [];

    const found: GitPath[] = [];
    for (const entry of await readdir(this.place(name), "latin1")) {
      const inner = join(name, entry);
      if (!(await this.fileAt(inner))) found.push(inner, ...(await this.foldersInside(inner)));
    }
    return found;
  }

  /** Resolves once the making, renaming and removal of these paths would outlast a power cut. */
  async flushFoldersOf(names: GitPath[]): Promise<void> {
    await forEachFile([".", ...new Set(names.flatMap(foldersOf))], async (name) => {
      if (name === "." || (await this.hasFolder(name))) await flush(this.place(name));
    });
  }
}
