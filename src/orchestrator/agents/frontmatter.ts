import { parseDocument } from "yaml";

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

/**
 * People write a description as prose, with colons and hashes that YAML would refuse or misread, and
 * patterns such as `*` unquoted. Quoting those values keeps every line in its place.
 */
function quoteProse(yaml: string): string {
  return yaml
    .replace(
      /^description:[ \t]+(?![|>][-+\d]*[ \t]*$|(["']).*\1[ \t]*$)(\S.*(?:\n[ \t]+\S.*)*)/m,
      (_, _quote, prose) =>
        /^(["']).*\1\s*$/s.test(prose)
          ? `description: ${prose}`
          : `description: '${prose.replaceAll("'", "''")}'`,
    )
    .replace(/^(\w+):[ \t]+(\*.*)$/gm, (_, name, pattern) => `${name}: ${JSON.stringify(pattern)}`);
}
