import { createHash } from "node:crypto";
import { createReadStream, type Stats } from "node:fs";
import { lstat, mkdir, readdir, readlink } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { ifMissing } from "../../base/errors.ts";
import { flush, forEachFile } from "../../platform/disk.ts";
import { foldersOf, type GitPath, placeOf, textOf } from "../git/names.ts";

/** The files of a checkout or of a saved copy, by their git names. A link counts as a file and is never followed. */
export class Folder {
  readonly path: string;
  private readonly twins: Set<GitPath>;
  private readonly comparesModes: boolean;

  /** `twins` differ from each other only in case. Each counts as present only if the disk has that exact spelling. */
  constructor(path: string, twins: Set<GitPath>, comparesModes = true) {
    this.path = path;
    this.twins = twins;
    this.comparesModes = comparesModes;
  }

  place(name: GitPath): Buffer {
    return placeOf(this.path, name);
  }

  /** Returns what is at a path. A path that leads through a link counts as absent, because it is in another folder. */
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

  /** Returns a text that is equal for files with the same bytes, kind and, where modes count, executable bit. */
  async fingerprint(name: GitPath): Promise<string> {
    const found = await this.fileAt(name);
    if (!found) return "absent";
    if (found.isSymbolicLink()) return `link ${await readlink(this.place(name), "latin1")}`;

    const hash = createHash("sha256");
    for await (const chunk of createReadStream(this.place(name))) hash.update(chunk);
    return `${this.comparesModes && found.mode & 0o100} ${hash.digest("hex")}`;
  }

  /** Creates a folder and its parents. Rejects if a file or a link is in the way. */
  async makeFolder(name: GitPath): Promise<void> {
    if (name === "." || (await this.hasFolder(name))) return;

    await this.makeFolder(dirname(name));
    if (await this.fileAt(name)) throw new Error(`${textOf(name)} is in the way, and is not a folder`);
    await mkdir(this.place(name), { recursive: true });
  }

  /** Returns the folders at any depth inside a path, or nothing if the path is not a folder. */
  async foldersInside(name: GitPath): Promise<GitPath[]> {
    if (!(await this.hasFolder(name))) return [];

    const found: GitPath[] = [];
    for (const entry of await readdir(this.place(name), "latin1")) {
      const inner = join(name, entry);
      if (!(await this.fileAt(inner))) found.push(inner, ...(await this.foldersInside(inner)));
    }
    return found;
  }

  /** Flushes the folders of these paths, so that new, renamed and removed files survive a power failure. */
  async flushFolders(names: GitPath[]): Promise<void> {
    await forEachFile([".", ...new Set(names.flatMap(foldersOf))], async (name) => {
      if (name === "." || (await this.hasFolder(name))) await flush(this.place(name));
    });
  }
}
