// Models call tools sloppily. What is unambiguous is taken as it was meant.

export type Fields = Record<string, unknown>;

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** An object or a list that was sent as a string of JSON. Anything else stays as it is. */
export function unquoted(value: unknown): unknown {
  if (typeof value !== "string" || !/^\s*[[{]/.test(value)) return value;
  try {
    return JSON.parse(value);
  } catch {
    // Then it is only text, and is refused where text will not do.
    return value;
  }
}

/** An error that shows the right call. */
export function miscall(cause: string, example: string): Error {
  return new Error(`${cause}\nCall it like this: ${example}`);
}

/** A tool's arguments with those under `options` brought up, under their own names, and without the empty ones. */
export function fieldsOf(given: unknown, aliases: Record<string, string>, example: string): Fields {
  const top = unquoted(given) ?? {};
  const { options: nested, ...outer } = isFields(top) ? top : {};
  const options = unquoted(nested || {});
  if (!isFields(top) || !isFields(options))
    throw miscall("The arguments, and their options, must be JSON objects.", example);

  const fields = new Map<string, unknown>();
  for (const [written, value] of [...Object.entries(options), ...Object.entries(outer)]) {
    const name = Object.hasOwn(aliases, written) ? (aliases[written] as string) : written;
    if (value === null || value === undefined || value === "") continue;

    if (fields.has(name) && JSON.stringify(fields.get(name)) !== JSON.stringify(value))
      throw miscall(`"${name}" is given twice, with different values.`, example);
    fields.set(name, value);
  }
  return Object.fromEntries(fields);
}

/** Where text is wanted, JSON is as good. */
export function asText(value: unknown): string | undefined {
  return value === undefined || typeof value === "string" ? value : JSON.stringify(value);
}
