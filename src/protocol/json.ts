import type { Json } from "./params.ts";

/** The same text for equal values, whatever the order of their properties. */
export function canonicalJson(value: Json | object): string {
  return JSON.stringify(value, (_name, item: unknown) =>
    typeof item === "object" && item !== null && !Array.isArray(item)
      ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1)))
      : item,
  );
}
