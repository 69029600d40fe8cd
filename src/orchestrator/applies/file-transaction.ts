import { chmod, link, mkdir, readdir, rename, rm, rmdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { ifMissing, LanesError, messageOf } from "../../base/errors.ts";
import { nameSome } from "../../base/text.ts";
import { allOf, duplicate, flush, forEachFile } from "../../platform/disk.ts";
import { shortHash } from "../../platform/project.ts";
import { caseTwinsAmong, foldersOf, type GitPath, textOf } from "../git/names.ts";
import { keepsModes } from "../git/repository.ts";
import { Folder } from "./folder.ts";

type Side = "before" | "after";

/**
 * Changes some files of a checkout completely or not at all. Both versions of each file are first saved in the store,
 * so that any host can finish the change or roll it back. Both versions are then put on the checkout's own disk as
 * drafts, so that neither the change nor a rollback needs more disk space.
 */
export class FileTransaction {
  readonly before: Folder;
  readonly after: Folder;
  readonly checkout: Folder;
  private readonly names: GitPath[];
  private readonly draftFolders = new Map<GitPath, Promise<GitPath>>();

  constructor(checkout: string, folder: string, names: GitPath[]) {
    const [twins, hasModes] = [caseTwinsAmong(names), keepsModes(checkout)];
    this.checkout = new Folder(checkout, twins, hasModes);
    this.before = new Folder(join(folder, "before"), twins, hasModes);
    this.after = new Folder(join(folder, "after"), twins, hasModes);
    this.names = names;
  }

  /** Empties both saved versions. The caller then fills `after`. */
  async clear(): Promise<void> {
    for (const { path } of [this.before, this.after]) {
      await rm(path, { recursive: true, force: true });
      await mkdir(path, { recursive: true, mode: 0o700 });
    }
  }

  /** Saves the current files of the checkout, and their folders. */
  async saveBefore(): Promise<void> {
    const { checkout, before, names } = this;
    await copyFolders(checkout, before, names);
    await forEachFile(names, async (name) => {
      if (await checkout.fileAt(name)) await duplicate(checkout.place(name), before.place(name));
    });
  }

  /** Flushes the saved versions to disk. Call this before the journal records the transaction. */
  async flushSaved(): Promise<void> {
    const own = dirname(this.before.path);
    await allOf([
      ...[this.before, this.after].map((side) => side.flushFolders(this.names)),
      ...[own, dirname(own)].map(flush),
    ]);
  }

  /** Changes the checkout. If this rejects with `write_failed`, the checkout is unchanged. */
  async perform(names = this.names): Promise<void> {
    let hasBegun = names !== this.names;
    try {
      await allOf([this.draft("after", names), this.keepOriginals(names)]);
      hasBegun = true;
      await this.putInPlace("after", names);
    } catch (error) {
      await this.rollBack(hasBegun ? ((await this.survey()).after ?? []) : []);
      const cause = `Cannot write to ${this.checkout.path}: ${messageOf(error)}.`;
      throw new LanesError(
        "write_failed",
        `${cause} Nothing was changed. Fix the cause, and try again.`,
        error,
      );
    }
    await this.finish();
  }

  /** Continues after a crash. Rolls back instead if no file had changed yet, or if a file has been edited since. */
  async resume(): Promise<void> {
    const { before = [], after = [], edited = [] } = await this.survey();
    const differ = await forEachFile(
      after,
      async (name) => (await this.before.fingerprint(name)) !== (await this.after.fingerprint(name)),
    );
    if (edited.length === 0 && (differ.includes(true) || before.length === 0)) return this.perform(before);

    await this.rollBack(after);
    const cause =
      edited.length > 0
        ? `, and ${nameSome(edited.map(textOf))} changed meanwhile. The other files were restored`
        : " before it had changed anything";
    throw new LanesError("write_failed", `The write to the checkout was interrupted${cause}. Try again.`);
  }

  private async rollBack(names: GitPath[]): Promise<void> {
    await this.removeDrafts("after");
    await this.draft("before", names);
    await this.putInPlace("before", names);
    await this.finish();
  }

  private async finish(): Promise<void> {
    await allOf([this.removeDrafts("before"), this.removeDrafts("after")]);
    await this.checkout.flushFolders(this.names);
  }

  /** Groups the files by the version that the checkout has now. */
  private async survey(): Promise<Partial<Record<Side | "edited", GitPath[]>>> {
    const versions = await forEachFile(this.names, async (name) => {
      const now = await this.checkout.fingerprint(name);
      if (now === (await this.after.fingerprint(name))) return "after";
      return now === (await this.before.fingerprint(name)) ? "before" : "edited";
    });
    return Object.groupBy(this.names, (_, index) => versions[index] ?? "edited");
  }

  /** Copies one version of the files into the checkout as drafts. Reuses an existing draft if it is complete. */
  private async draft(side: Side, names: GitPath[]): Promise<void> {
    const { checkout, [side]: saved } = this;
    await forEachFile(names, async (name) => {
      if (!(await saved.fileAt(name))) return;
      const draft = await this.draftPath(side, name);
      const isThere =
        (await checkout.fileAt(draft)) &&
        (await checkout.fingerprint(draft)) === (await saved.fingerprint(name));
      if (!isThere) await duplicate(saved.place(name), checkout.place(draft));
    });
  }

  /** Keeps the current files as drafts. Uses hard links where that is possible, because they need no disk space. */
  private async keepOriginals(names: GitPath[]): Promise<void> {
    const { checkout } = this;
    await forEachFile(names, async (name) => {
      const found = await checkout.fileAt(name);
      if (!found) return;

      const [original, draft] = [checkout.place(name), checkout.place(await this.draftPath("before", name))];
      await rm(draft, { force: true });
      await (found.isFile()
        ? link(original, draft).catch(() => duplicate(original, draft))
        : duplicate(original, draft));
    });
  }

  /** Renames the drafts into place. Removals come first, because a file may replace a folder, or a folder a file. */
  private async putInPlace(side: Side, names: GitPath[]): Promise<void> {
    const { checkout, [side]: saved } = this;
    const sources = await forEachFile(names, (name) => saved.fileAt(name));
    const { gone = [], files = [] } = Object.groupBy(names, (_, index) =>
      sources[index] ? "files" : "gone",
    );

    await forEachFile(gone, async (name) => {
      if (await checkout.fileAt(name)) await rm(checkout.place(name));
    });
    await this.removeEmptyFolders(saved, names);
    await copyFolders(saved, checkout, names);
    await forEachFile(files, async (name) =>
      rename(checkout.place(await this.draftPath(side, name)), checkout.place(name)),
    );
  }

  /** Removes the empty folders on these paths that `side` does not have. */
  private async removeEmptyFolders(side: Folder, names: GitPath[]): Promise<void> {
    const { checkout } = this;
    for (const name of withFolders(names).reverse()) {
      const isUnwanted = (await checkout.hasFolder(name)) && !(await side.hasFolder(name));
      if (isUnwanted && (await readdir(checkout.place(name))).length === 0) await rmdir(checkout.place(name));
    }
  }

  private async removeDrafts(side: Side): Promise<void> {
    await forEachFile(this.names, async (name) =>
      rm(this.checkout.place(await this.draftPath(side, name)), { force: true }).catch(ifMissing),
    );
  }

  /** Returns a draft's path. It is in the nearest folder that both versions have, so a rename can put it in place. */
  private async draftPath(side: Side, name: GitPath): Promise<GitPath> {
    return join(await this.stableFolder(dirname(name)), `.pi-lanes-${shortHash(name)}.${side}`);
  }

  private stableFolder(name: GitPath): Promise<GitPath> {
    const find = async (): Promise<GitPath> => {
      const isStable =
        name === "." || ((await this.before.hasFolder(name)) && (await this.after.hasFolder(name)));
      return isStable ? name : this.stableFolder(dirname(name));
    };
    const found = this.draftFolders.get(name) ?? find();
    this.draftFolders.set(name, found);
    return found;
  }
}

/** Returns the paths and their folders, with each folder before its contents. */
function withFolders(names: GitPath[]): GitPath[] {
  return [...new Set(names.flatMap((name) => [name, ...foldersOf(name)]))].sort();
}

/** Makes the folders on these paths that `from` has and `to` lacks, with the same permissions. */
export async function copyFolders(from: Folder, to: Folder, names: GitPath[]): Promise<void> {
  const all = withFolders(names);
  const originals = await forEachFile(all, (name) => from.inspect(name));

  for (const [index, name] of all.entries()) {
    const original = originals[index];
    if (!original?.isDirectory() || (await to.hasFolder(name))) continue;

    await to.makeFolder(name);
    // The owner must be able to write to the folder, and an inherited setgid bit stays.
    const made = (await to.inspect(name))?.mode ?? 0;
    const wanted = (original.mode & 0o7777) | 0o700 | (made & 0o2000);
    if ((made & 0o7777) !== wanted) await chmod(to.place(name), wanted);
  }
}
