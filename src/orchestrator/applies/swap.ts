import { mkdir, readdir, rename, rm, rmdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { ifMissing, LanesError, messageOf } from "../../protocol/errors.ts";
import { shortHash } from "../../protocol/project.ts";
import { nameSome } from "../../protocol/wording.ts";
import { duplicate, forEachFile } from "../disk.ts";
import { foldersOf, type Name, placeOf, textOf } from "../worktrees/names.ts";
import { fileAt, fingerprint, inspect, makeRoom } from "./files.ts";

/**
 * A change to some files of a checkout that happens whole or not at all. Both versions of each file are
 * first saved in folders of ours, so that any host can finish the change or take it back.
 */
export class Swap {
  readonly before: string;
  readonly after: string;
  private readonly checkout: string;
  private readonly names: Name[];

  constructor(checkout: string, folder: string, names: Name[]) {
    this.checkout = checkout;
    this.before = join(folder, "before");
    this.after = join(folder, "after");
    this.names = names;
  }

  /** Starts afresh. The caller then fills `after`. */
  async clear(): Promise<void> {
    for (const side of [this.before, this.after]) {
      await rm(side, { recursive: true, force: true });
      await mkdir(side, { recursive: true, mode: 0o700 });
    }
  }

  /** Saves the files as they are now, with the folders that they lie in. */
  async saveBefore(): Promise<void> {
    await forEachFile(
      [...new Set(this.names.flatMap((name) => [name, ...foldersOf(name)]))],
      async (name) => {
        if ((await inspect(this.checkout, name))?.isDirectory())
          await mkdir(placeOf(this.before, name), { recursive: true });
      },
    );
    await forEachFile(this.names, async (name) => {
      if (await fileAt(this.checkout, name))
        await duplicate(placeOf(this.checkout, name), placeOf(this.before, name));
    });
  }

  /** If it rejects, the checkout is as it was. */
  async perform(names = this.names): Promise<void> {
    try {
      await this.write(this.after, names);
    } catch (error) {
      await this.write(this.before, (await this.survey()).after ?? []);
      throw new LanesError(
        "refused",
        `Cannot write to ${this.checkout}: ${messageOf(error)}. Nothing was changed.`,
      );
    }
  }

  /** After a crash. It goes on, unless a file has since been edited: then what was done is taken back. */
  async resume(): Promise<void> {
    await forEachFile(this.names, (name) => rm(this.draftOf(name), { force: true }).catch(ifMissing));
    const { before = [], after = [], edited = [] } = await this.survey();
    if (edited.length === 0) return this.perform(before);

    await this.write(this.before, after);
    throw new LanesError(
      "refused",
      `It was interrupted, and ${nameSome(edited.map(textOf))} changed meanwhile. The other files are as they were. Try again.`,
    );
  }

  /** Which version each file has now. */
  private async survey(): Promise<Partial<Record<"before" | "after" | "edited", Name[]>>> {
    const versions = await forEachFile(this.names, async (name) => {
      const now = await fingerprint(this.checkout, name);
      if (now === (await fingerprint(this.after, name))) return "after";
      return now === (await fingerprint(this.before, name)) ? "before" : "edited";
    });
    return Object.groupBy(this.names, (_, index) => versions[index] ?? "edited");
  }

  /** Removals come first, since a file may take the place of a folder, or a folder that of a file. */
  private async write(side: string, names: Name[]): Promise<void> {
    const { checkout } = this;
    const sources = await forEachFile(names, (name) => inspect(side, name));
    const { gone = [], files = [] } = Object.groupBy(names, (_, index) =>
      sources[index]?.isDirectory() === false ? "files" : "gone",
    );

    await forEachFile(gone, async (name) => {
      if (await fileAt(checkout, name)) await rm(placeOf(checkout, name));
    });
    await this.matchFolders(side, names);

    await forEachFile(files, async (name) => {
      const draft = this.draftOf(name);
      await makeRoom(checkout, name);
      try {
        await duplicate(placeOf(side, name), draft);
        await rename(draft, placeOf(checkout, name));
      } finally {
        await rm(draft, { force: true });
      }
    });
  }

  /** Of the folders on these paths, removes the empty ones that the side lacks, and makes those that it has. */
  private async matchFolders(side: string, names: Name[]): Promise<void> {
    const deepestFirst = [...new Set(names.flatMap((name) => [name, ...foldersOf(name)]))].sort().reverse();

    for (const name of deepestFirst) {
      const [wanted, found] = await Promise.all([inspect(side, name), inspect(this.checkout, name)]);
      if (found?.isDirectory() && !wanted?.isDirectory()) {
        if ((await readdir(placeOf(this.checkout, name))).length === 0)
          await rmdir(placeOf(this.checkout, name));
      } else if (wanted?.isDirectory() && !found) {
        await makeRoom(this.checkout, join(name, "any"));
      }
    }
  }

  /** Beside its file, so that a rename can put it in place. */
  private draftOf(name: Name): Buffer {
    return placeOf(this.checkout, join(dirname(name), `.pi-lanes-${shortHash(name)}`));
  }
}
