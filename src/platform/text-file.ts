import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { hasCode, LanesError, messageOf } from "../base/errors.ts";
import { limits } from "../base/limits.ts";

export interface Reading {
  /** Allows a pipe, for a path that the user typed. A pipe inside a repository would block the host. */
  mayBeStream?: boolean;
}

/** Reads a text file that a user wrote. It drops a byte order mark and converts line ends to LF. */
export async function readTextFile(path: string, { mayBeStream = false }: Reading = {}): Promise<string> {
  try {
    const found = await stat(path);
    if (found.isDirectory()) throw new Error("it is a folder. Name a file in it");
    if (!found.isFile() && !mayBeStream) throw new Error("it is a pipe or a device. Put a file in its place");

    const bytes = await buffer(createReadStream(path, { end: limits.inputBytes }));
    if (bytes.length > limits.inputBytes) throw new Error("it is over the limit of 1 MiB");
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch (error) {
    throw new LanesError("bad_input", `Cannot read ${path}: ${explain(error)}.`, error);
  }
}

function explain(error: unknown): string {
  if (hasCode(error, "ENOENT")) return "there is no such file. Check the path";
  if (hasCode(error, "ERR_ENCODING_INVALID_ENCODED_DATA")) return "it is not UTF-8 text. Save it as UTF-8";
  return messageOf(error);
}
