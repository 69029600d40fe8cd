import { readFile, stat } from "node:fs/promises";
import { hasCode, LanesError, messageOf } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";

/** Reads a file that a person wrote. A byte order mark and CRLF make no difference to the text. */
export async function readTextFile(path: string): Promise<string> {
  try {
    if ((await stat(path)).size > limits.inputBytes) throw new Error("it is over the limit of 1 MiB");
    return new TextDecoder("utf-8", { fatal: true }).decode(await readFile(path)).replace(/\r\n?/g, "\n");
  } catch (error) {
    throw new LanesError("bad_input", `Cannot read ${path}: ${explain(error)}.`);
  }
}

function explain(error: unknown): string {
  if (hasCode(error, "ENOENT")) return "there is no such file. Check the path";
  if (hasCode(error, "EISDIR")) return "it is a folder. Name a file in it";
  if (hasCode(error, "ERR_ENCODING_INVALID_ENCODED_DATA")) return "it is not UTF-8 text. Save it as UTF-8";
  return messageOf(error);
}
