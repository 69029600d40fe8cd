import { dirname, join } from "node:path";

/** A path as git prints it, with one character for each byte, so that a name that is not UTF-8 stays intact. */
export type GitPath = string;

/** Splits the output of a command that was given `-z`. */
export function namesIn(output: Buffer): GitPath[] {
  return output.toString("latin1").split("\0").slice(0, -1);
}

/** Builds the input for a command that is given `-z`. */
export function nameList(names: GitPath[]): Buffer {
  return Buffer.from(names.map((name) => `${name}\0`).join(""), "latin1");
}

export function textOf(name: GitPath): string {
  return Buffer.from(name, "latin1").toString();
}

export function nameOf(path: string): GitPath {
  return Buffer.from(path).toString("latin1");
}

/** Returns the full path as bytes, for file system calls. */
export function placeOf(folder: string, name: GitPath): Buffer {
  return Buffer.from(join(nameOf(folder), name), "latin1");
}

/** Returns the folders that contain a path, the nearest first. */
export function foldersOf(name: GitPath): GitPath[] {
  const parent = dirname(name);
  return parent === "." ? [] : [parent, ...foldersOf(parent)];
}

export function caseless(name: GitPath): string {
  return textOf(name).toLowerCase();
}

/** Returns the paths and parent folders that differ from another one only in case. */
export function caseTwinsAmong(names: GitPath[]): Set<GitPath> {
  const all = new Set(names.flatMap((name) => [name, ...foldersOf(name)]));
  return new Set([...Map.groupBy(all, caseless).values()].filter((twins) => twins.length > 1).flat());
}
