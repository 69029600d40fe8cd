import { LineCounter, parseDocument } from "yaml";
import * as z from "zod";
import { limits } from "../../base/limits.ts";
import { bareName } from "./tool-names.ts";

export const flagField = z
  .union([z.boolean(), z.coerce.string().pipe(z.stringbool())], "must be true or false")
  .nullish();
/** In an override, `false` clears what the file says. */
export const textField = z.union([z.literal(false).transform(() => undefined), z.coerce.string()]).nullish();

const restrictingField = String.raw`([\w-]{0,12}tools|read[-_]?only|permissions?|permission[-_]?mode|subagent)`;
const strayRestriction = new RegExp(
  String.raw`^(?:[ \t]+|[ \t]*[-*][ \t]+)${restrictingField}[ \t]*:|^[ \t]*${restrictingField}[ \t]*=`,
  "im",
);

/** A Markdown preview shows none of these: white space, zero-width characters and comments. */
const hiddenLead = /^(?:[\s\p{Cf}]|<!--.*?-->)*/su;
/** Zero-width characters except the joiners, which emoji and some writing systems need. */
const zeroWidth = /(?![\u200c\u200d])\p{Cf}/gu;

interface ParsedMarkdown {
  fields: Record<string, unknown>;
  body: string;
}

/**
 * Splits a Markdown file into fields and body, or returns `undefined` if it has no frontmatter. Each field is parsed
 * separately, so a field for another tool can hold anything. Throws, with the line number, if a `known` field is broken
 * or is in malformed frontmatter.
 */
export function parseFrontmatter(text: string, known: string[]): ParsedMarkdown | undefined {
  const start = hiddenLead.exec(text)?.[0].length ?? 0;
  const opening = /^---[ \t]*\n/.exec(text.slice(start));
  if (!opening) {
    rejectMisplacedFields(text, start, known, titleLines);
    return undefined;
  }

  const restStart = start + opening[0].length;
  const rest = text.slice(restStart);
  let linesBefore = lineBreaksIn(text.slice(0, restStart));
  const closing = /^---[ \t]*$/m.exec(rest);
  if (!closing) throw new Error(`line ${linesBefore}: the frontmatter that starts here has no closing "---"`);

  if (closing.index > limits.frontmatterCharacters)
    throw new Error(
      `line ${linesBefore}: the frontmatter is over the limit of 64 KiB. Move long text into the body of the file`,
    );

  const mentionsKnown = new RegExp(`^[ \\t"'{*-]*(${known.join("|")})\\b`, "im");
  const fields: Record<string, unknown> = {};

  for (const block of normalizeYaml(rest.slice(0, closing.index), known).split(
    /^(?=["']?[\w-]+["']?[ \t]*:)/m,
  )) {
    const { value, fault } = parseBlock(block);
    if (fault && mentionsKnown.test(block))
      throw new Error(`line ${linesBefore + fault.line}: ${fault.cause}`);
    Object.assign(fields, respellKeys(value ?? {}, known));
    linesBefore += lineBreaksIn(block);
  }

  const bodyStart = restStart + closing.index + closing[0].length;
  rejectMisplacedFields(text, bodyStart, known, 0);
  return { fields, body: text.slice(bodyStart).trim() };
}

/** With more lines than this above the frontmatter, the file counts as a note that only quotes frontmatter. */
const titleLines = 3;

/**
 * Throws if the text from `start` has known fields in a block that was meant as frontmatter. Such a block is below a
 * title of at most `linesAbove` lines, has the wrong fences or only a closing fence, or is inside a code fence.
 */
function rejectMisplacedFields(text: string, start: number, known: string[], linesAbove: number): void {
  const lines = text
    .slice(start, start + limits.frontmatterCharacters)
    .split("\n")
    .map((line, index) => ({ line: line.replace(zeroWidth, "").trim(), index }))
    .filter(({ line }) => line !== "");
  const knownField = new RegExp(`^["']?(${known.join("|")})["']?\\s*[:=]`);
  const isField = ({ line }: { line: string }): boolean => knownField.test(line);
  const isFence = ({ line }: { line: string }): boolean =>
    /^([-+_*=–—]{2,}|[–—])\s*(ya?ml|toml|#.*)?$/.test(line);
  const isCodeFence = ({ line }: { line: string }): boolean => /^(```|~~~)/.test(line);

  // A code fence below other text holds an example. A code fence around the whole file does not.
  const example = lines.findIndex((each, at) => isCodeFence(each) && (at > 0 || linesAbove === 0));
  const head = example < 0 ? lines : lines.slice(0, example);
  const [first, second] = head.flatMap((each, at) => (isFence(each) ? [at] : []));
  if (first === undefined) return;

  const lacksOpening = head[0] && isField(head[0]) && head[first]?.index === head[0].index + first;
  const isEnclosed = first <= linesAbove && second !== undefined;
  const field = lacksOpening ? head[0] : isEnclosed && head.slice(first, second).find(isField);
  if (field)
    throw new Error(
      `line ${lineBreaksIn(text.slice(0, start)) + field.index + 1}: this field is not in the frontmatter. Start the file with a "---" line, and end its fields with another`,
    );
}

/** Finds the names in a field of a file that cannot be parsed. `field` is a regular expression. */
export function guessField(text: string, field: string): string[] {
  const line = new RegExp(`^[ \\t"']*${field}["']?[ \\t]*[:=]([^#\\n]*(?:\\n[ \\t]*- .*)*)`, "im");
  return line.exec(text.replace(zeroWidth, ""))?.[1]?.match(/\w[\w.-]*/g) ?? [];
}

/** Returns the known field that a name means. A capital, a dash or a space must not make us miss a restriction. */
function knownSpelling(name: string, known: string[]): string | undefined {
  return known.includes(name) ? name : known.find((each) => bareName(each) === bareName(name));
}

export function respellKeys(fields: object, known: string[]): object {
  return Object.fromEntries(
    Object.entries(fields).map(([name, value]) => [knownSpelling(name, known) ?? name, value]),
  );
}

/** Writes known fields in their usual spelling, and removes the odd spaces that come with pasted text. */
function normalizeYaml(yaml: string, known: string[]): string {
  return yaml
    .replace(zeroWidth, "")
    .replace(/^[ \u00a0]+/gm, (indent) => " ".repeat(indent.length))
    .replace(/^["'“‘]?(\w[\w-]*(?: \w+)?)["'”’]?[ \t\u00a0]*[:：]\u00a0?/gm, (written, name: string) => {
      const meant = knownSpelling(name, known);
      return meant ? `${meant}:${written.endsWith("\u00a0") ? " " : ""}` : written;
    });
}

function lineBreaksIn(text: string): number {
  return text.split("\n").length - 1;
}

function parseBlock(block: string): { value?: object; fault?: { line: number; cause: string } } {
  const fault = (line: number, cause: string) => ({ fault: { line, cause } });

  // YAML would read a stray restriction as more text of the description.
  const isProse = /^(description|argument-hint):(?![ \t]*[|>])/.test(block);
  const strayAt = isProse ? block.search(strayRestriction) : -1;
  if (strayAt >= 0)
    return fault(
      lineBreaksIn(block.slice(0, strayAt)) + 1,
      'this field is indented or is not written as "name: value". Start its line with its name and a colon',
    );

  // The library's pretty errors take quadratic time.
  const lineCounter = new LineCounter();
  const document = parseDocument(quoteProse(block), { prettyErrors: false, lineCounter });
  const [error] = document.errors;
  if (error) return fault(lineCounter.linePos(error.pos[0]).line, error.message);

  try {
    const value: unknown = document.toJS() ?? {};
    if (typeof value === "object" && !Array.isArray(value)) return { value: { ...value } };
    return fault(1, 'the frontmatter must be "name: value" lines');
  } catch {
    return fault(1, 'YAML reads a value that starts with "*" as an alias. Put the value in quotes');
  }
}

/** Adds the line number of a field to a message that starts with the name of that field. */
export function withLine(complaint: string, text: string): string {
  const field = /^[\w-]+(?=[.:])/.exec(complaint)?.[0];
  const index = text.split("\n").findIndex((line) => line.startsWith(`${field}:`));
  return index < 0 ? complaint : `line ${index + 1}: ${complaint}`;
}

/**
 * Repairs what users often write and YAML would refuse or misread: prose with colons and hashes, unquoted patterns such
 * as `*`, lists without brackets, and tabs.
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
