import { basename } from "node:path";

const markdownExtension = /\.(md|markdown)$/i;
/** These include what an editor may add to a name. A backup such as `worker.md.bak` is set aside on purpose. */
const textExtensions = /(\.(md|markdown|mdx|mdc|txt|rtf))+$/i;

export function isMarkdown(file: string): boolean {
  return markdownExtension.test(file);
}

export function isText(file: string): boolean {
  return textExtensions.test(file);
}

/** The name that a Markdown file gives to its agent or prompt template. */
export function nameOfFile(file: string): string {
  return basename(file).replace(markdownExtension, "");
}

/** The name that the user probably meant, such as `worker` for `Worker`, `worker.md.txt` or `worker.agent`. */
export function intendedName(name: string): string {
  return name
    .replace(textExtensions, "")
    .replace(/\.agent$|\p{Cf}/giu, "")
    .trim()
    .toLowerCase();
}
