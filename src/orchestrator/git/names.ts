import { dirname, join } from "node:path";

/** A path as git gives it, with one character for each byte, so that a name which is not UTF-8 stays whole. */
export type GitPath = string;

/** Splits the output of a command that was given `-z`. */
export function namesIn(output: Buffer): GitPath[] {
  return output.toString("latin1").split("\0").slice(0, -1);
}

/** Input for a command that is given `-z`. */
export function nameList(names: GitPath[]): Buffer {
  return Buffer.from(names.map((name) => `${name}\0`).join(""), "latin1");
}

export function textOf(name: GitPath): string {
  return Buffer.from(name, "latin1").toString();
}

export function nameOf(path: string): GitPath {
  return Buffer.from(path).toString("latin1");
}

/** For the file system. */
export function placeOf(folder: string, name: GitPath): Buffer {
  return Buffer.from(join(nameOf(folder), name), "latin1");
}

/** The folders that a path lies in, the nearest first. */
export function foldersOf(name: GitPath): GitPath[] {
  const parent = dirname(name);
  return parent === "." ? [] : [parent, ...foldersOf(parent)];
}

export function caseless(name: GitPath): string {
  return textOf(name).toLowerCase();
}

/** Of these paths and their folders, those that differ from another only in case. */
export function caseTwinsAmong(names: GitPath[]): Set<GitPath> {
  const all = new Set(names.flatMap((name) => [name, ...foldersOf(name)]));
  return new Set([...Map.groupBy(all, caseless).values()].filter((twins) => twins.length > 1).flat());
}
