import { parseDocument } from "yaml";
import * as z from "zod";

export const flagField = z
  .union([z.boolean(), z.coerce.string().pipe(z.stringbool())], "must be true or false")
  .nullish();
/** In an override, `false` clears what the file says. */
export const textField = z.union([z.literal(false).transform(() => undefined), z.coerce.string()]).nullish();

export interface Frontmattered {
  fields: Record<string, unknown>;
  body: string;
}

/** Splits a Markdown file. `undefined` if it has no frontmatter; throws, with the line, if that is broken. */
export function parseFrontmatter(text: string): Frontmattered | undefined {
  const opening = /^\s*---[ \t]*\n/.exec(text);
  if (!opening) return undefined;

  const rest = text.slice(opening[0].length);
  const linesBefore = opening[0].split("\n").length - 1;
  const closing = /^---[ \t]*$/m.exec(rest);
  if (!closing) throw new Error(`line ${linesBefore}: the frontmatter that starts here has no closing "---"`);

  const document = parseDocument(quoteProse(rest.slice(0, closing.index)));
  const [error] = document.errors;
  if (error) {
    const cause = error.message.replace(/ at line \d+.*/s, "");
    throw new Error(`line ${linesBefore + (error.linePos?.[0].line ?? 1)}: ${cause}`);
  }

  const fields: unknown = document.toJS() ?? {};
  if (typeof fields !== "object" || Array.isArray(fields)) {
    throw new Error(`line ${linesBefore + 1}: the frontmatter must be "name: value" lines`);
  }
  return { fields: { ...fields }, body: rest.slice(closing.index + closing[0].length).trim() };
}

/** Puts the line of the field before a complaint that starts with that field's name. */
export function withLine(complaint: string, text: string): string {
  const field = /^[\w-]+(?=[.:])/.exec(complaint)?.[0];
  const index = text.split("\n").findIndex((line) => line.startsWith(`${field}:`));
  return index < 0 ? complaint : `line ${index + 1}: ${complaint}`;
}

/**
 * People write prose with colons and hashes that YAML would refuse or misread, patterns such as `*` unquoted, lists
 * without brackets, and tabs. Mending those keeps every line in its place.
 */
function quoteProse(yaml: string): string {
  const quoted = (prose: string): string => `'${prose.replaceAll("'", "''")}'`;

  return yaml
    .replace(/^\t+/gm, (tabs) => "  ".repeat(tabs.length))
    .replace(/^([\w-]+):(?=[^\s/])/gm, "$1: ")
    .replace(
      /^(description|argument-hint):[ \t]+(?![|>][-+\d]*[ \t]*$)(\S.*(?:\n +\S.*)*)/gm,
      (_, name, prose) => (isQuoted(prose) ? `${name}: ${prose}` : `${name}: ${quoted(prose)}`),
    )
    .replace(
      /^([\w-]+):[ \t]+([*@`].*|[^\s"'[{#][^#\n]*:[ \t].*)$/gm,
      (_, name, prose) => `${name}: ${quoted(prose.trim())}`,
    )
    .replace(/^([\w-]+):[ \t]+((["'])[^"'\n]*\3[ \t]*,.*)$/gm, "$1: [$2]");
}

function isQuoted(prose: string): boolean {
  return /^["']/.test(prose) && parseDocument(prose).errors.length === 0;
}
