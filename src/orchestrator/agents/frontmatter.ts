import { LineCounter, parseDocument } from "yaml";
import * as z from "zod";
import { limits } from "../../protocol/limits.ts";

export const flagField = z
  .union([z.boolean(), z.coerce.string().pipe(z.stringbool())], "must be true or false")
  .nullish();
/** In an override, `false` clears what the file says. */
export const textField = z.union([z.literal(false).transform(() => undefined), z.coerce.string()]).nullish();

const strayRestriction = /^[ \t]+([\w-]{0,12}tools|read[-_]?only|permissions?)[ \t]*:/im;

export interface Frontmattered {
  fields: Record<string, unknown>;
  body: string;
}

/**
 * Splits a Markdown file. `undefined` if it has no frontmatter. Each field is read by itself, so that one which is
 * meant for another tool can hold anything. Throws, with the line, if one of the `known` is broken.
 */
export function parseFrontmatter(text: string, known: string[]): Frontmattered | undefined {
  const opening = /^\s*---[ \t]*\n/.exec(text);
  if (!opening) return undefined;

  const rest = text.slice(opening[0].length);
  let linesBefore = lineBreaksIn(opening[0]);
  const closing = /^---[ \t]*$/m.exec(rest);
  if (!closing) throw new Error(`line ${linesBefore}: the frontmatter that starts here has no closing "---"`);

  if (closing.index > limits.frontmatterCharacters)
    throw new Error(
      `line ${linesBefore}: the frontmatter is over the limit of 64 KiB. Move its bulk below it`,
    );

  const mentionsKnown = new RegExp(`^[ \\t"']*(${known.join("|")})\\b`, "m");
  const fields: Record<string, unknown> = {};

  for (const block of respelt(rest.slice(0, closing.index), known).split(/^(?=["']?[\w-]+["']?[ \t]*:)/m)) {
    const { value, fault } = parseBlock(block);
    if (fault && mentionsKnown.test(block))
      throw new Error(`line ${linesBefore + fault.line}: ${fault.cause}`);
    Object.assign(fields, value);
    linesBefore += lineBreaksIn(block);
  }
  return { fields, body: rest.slice(closing.index + closing[0].length).trim() };
}

/** A restriction must not be lost to a capital, a dash or a pasted space. */
function respelt(yaml: string, known: string[]): string {
  const bare = (name: string): string => name.toLowerCase().replace(/[-_]/g, "");
  const byBare = new Map(known.map((name) => [bare(name), name]));

  return yaml
    .replace(/^[ \u00a0]+/gm, (indent) => " ".repeat(indent.length))
    .replace(/^([\w-]+)[ \t\u00a0]*[:：]\u00a0?/gm, (written, name: string) => {
      const meant = known.includes(name) ? name : byBare.get(bare(name));
      return meant ? `${meant}:${written.endsWith("\u00a0") ? " " : ""}` : written;
    });
}

function lineBreaksIn(text: string): number {
  return text.split("\n").length - 1;
}

function parseBlock(block: string): { value?: object; fault?: { line: number; cause: string } } {
  // A description would take it for more of its prose.
  const strayAt = /^description:(?![ \t]*[|>])/.test(block) ? block.search(strayRestriction) : -1;
  if (strayAt >= 0)
    return {
      fault: {
        line: lineBreaksIn(block.slice(0, strayAt)) + 1,
        cause: "this field is indented. Remove the space before it",
      },
    };

  // Its pretty errors take quadratic time.
  const lineCounter = new LineCounter();
  const document = parseDocument(quoteProse(block), { prettyErrors: false, lineCounter });
  const [error] = document.errors;
  if (error) return { fault: { line: lineCounter.linePos(error.pos[0]).line, cause: error.message } };

  let value: unknown;
  try {
    value = document.toJS() ?? {};
  } catch {
    return {
      fault: { line: 1, cause: 'YAML takes a value that starts with "*" for an alias. Put it in quotes' },
    };
  }
  return typeof value === "object" && !Array.isArray(value)
    ? { value: { ...value } }
    : { fault: { line: 1, cause: 'the frontmatter must be "name: value" lines' } };
}

/** Puts the line of the field before a complaint that starts with that field's name. */
export function withLine(complaint: string, text: string): string {
  const field = /^[\w-]+(?=[.:])/.exec(complaint)?.[0];
  const index = text.split("\n").findIndex((line) => line.startsWith(`${field}:`));
  return index < 0 ? complaint : `line ${index + 1}: ${complaint}`;
}

/**
 * People write prose with colons and hashes that YAML would refuse or misread, patterns such as `*` unquoted, lists
 * without brackets, and tabs.
 */
function quoteProse(yaml: string): string {
  const quoted = (prose: string): string => `'${prose.trim().replaceAll("'", "''").replaceAll("\n", "\n ")}'`;

  return yaml
    .replace(/^\t+/gm, (tabs) => "  ".repeat(tabs.length))
    .replace(/^([\w-]+):(?=[^\s/])/gm, "$1: ")
    .replace(
      /^(description|argument-hint):[ \t]+(?![|>][-+\d]*[ \t]*$)(\S.*(?:\n+[^#\n].*)*)/gm,
      (_, name, prose) => (isQuoted(prose) ? `${name}: ${prose}` : `${name}: ${quoted(prose)}`),
    )
    .replace(
      /^([\w-]+):[ \t]+([*@`].*|[^\s"'[{#][^#\n]*:[ \t].*)$/gm,
      (_, name, prose) => `${name}: ${quoted(prose)}`,
    )
    .replace(/^([\w-]+):[ \t]+((["'])[^"'\n]*\3[ \t]*,.*)$/gm, "$1: [$2]");
}

function isQuoted(prose: string): boolean {
  return /^["']/.test(prose) && parseDocument(prose, { prettyErrors: false }).errors.length === 0;
}
