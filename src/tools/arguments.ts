// Models often get the form of a tool call slightly wrong. These functions accept any call whose meaning is clear.

export type Fields = Record<string, unknown>;

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Parses an object or array that was sent as a JSON string. Returns any other value unchanged. */
export function parseIfJson(value: unknown): unknown {
  if (typeof value !== "string" || !/^\s*[[{]/.test(value)) return value;
  try {
    return JSON.parse(value);
  } catch {
    // The value is plain text. A later check refuses it if the field does not take text.
    return value;
  }
}

/** Returns an error that includes an example of a correct call. */
export function usageError(cause: string, example: string): Error {
  return new Error(`${cause}\nCall it like this: ${example}`);
}

/** Returns a tool's arguments as one flat object. It merges `options`, resolves aliases and drops empty values. */
export function fieldsOf(given: unknown, aliases: Record<string, string>, example: string): Fields {
  const top = parseIfJson(given) ?? {};
  const { options: nested, ...outer } = isFields(top) ? top : {};
  const options = parseIfJson(nested || {});
  if (!isFields(top) || !isFields(options))
    throw usageError("The arguments, and their options, must be JSON objects.", example);

  const fields = new Map<string, unknown>();
  for (const [written, value] of [...Object.entries(options), ...Object.entries(outer)]) {
    const name = Object.hasOwn(aliases, written) ? (aliases[written] as string) : written;
    if (value === null || value === undefined || value === "") continue;

    if (fields.has(name) && JSON.stringify(fields.get(name)) !== JSON.stringify(value))
      throw usageError(`"${name}" is given twice, with different values.`, example);
    fields.set(name, value);
  }
  return Object.fromEntries(fields);
}

/** Returns a string unchanged, and any other value as JSON text. */
export function asText(value: unknown): string | undefined {
  return value === undefined || typeof value === "string" ? value : JSON.stringify(value);
}
