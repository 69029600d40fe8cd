import { constants, copyFile, lstat, open, readlink, rm, symlink } from "node:fs/promises";
import PQueue from "p-queue";

/** Resolves when a file's content is on the disk, where it survives a power failure. */
export async function flush(path: string | Buffer): Promise<void> {
  const file = await open(path);
  await file.sync().finally(() => file.close());
}

/** Works like `Promise.all`, but waits for all work before it rejects, so that nothing writes after a failure. */
export async function allOf<const Work extends readonly unknown[]>(
  work: Work,
): Promise<{ -readonly [Index in keyof Work]: Awaited<Work[Index]> }> {
  await Promise.allSettled(work);
  return Promise.all(work);
}

const filesAtOnce = 16;

/** Calls `work` for each item, a few at a time. */
export async function forEachFile<Item, Value>(
  items: Item[],
  work: (item: Item, index: number) => Promise<Value>,
): Promise<Value[]> {
  const queue = new PQueue({ concurrency: filesAtOnce });
  return allOf(items.map((item, index) => queue.add(() => work(item, index))));
}

/** Copies a file or a link with its permissions, and resolves when the copy is on the disk. */
export async function duplicate(original: Buffer, copy: Buffer): Promise<void> {
  await rm(copy, { force: true });
  if ((await lstat(original)).isSymbolicLink()) return symlink(await readlink(original, "buffer"), copy);

  await copyFile(original, copy, constants.COPYFILE_FICLONE);
  await flush(copy);
}
