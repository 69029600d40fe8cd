import { basename } from "node:path";

const markdownExtension = /\.(md|markdown)$/i;
/** These include the extensions that an editor may add. A backup such as `worker.md.bak` is ignored on purpose. */
const textExtensions = /(\.(md|markdown|mdx|mdc|txt|rtf))+$/i;

export function isMarkdown(file: string): boolean {
  return markdownExtension.test(file);
}

export function isText(file: string): boolean {
  return textExtensions.test(file);
}

export function nameOfFile(file: string): string {
  return basename(file).replace(markdownExtension, "");
}

/** Returns the name that the user probably meant, such as `worker` for `Worker`, `worker.md.txt` or `worker.agent`. */
export function intendedName(name: string): string {
  return name
    .replace(textExtensions, "")
    .replace(/\.agent$|\p{Cf}/giu, "")
    .trim()
    .toLowerCase();
}
