import { limits } from "./limits.ts";

/** Returns the same text for equal values, whatever the order of their properties. */
export function canonicalJson(value: Json | object): string {
  return JSON.stringify(value, (_name, item: unknown) =>
    typeof item === "object" && item !== null && !Array.isArray(item)
      ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1)))
      : item,
  );
}

/** Returns whether the value is nested so deeply that walking it could overflow the stack. */
export function isTooDeep(value: unknown, levelsLeft: number = limits.jsonDepth): boolean {
  if (typeof value !== "object" || value === null) return false;
  return levelsLeft === 0 || Object.values(value).some((item) => isTooDeep(item, levelsLeft - 1));
}

export type Json = string | number | boolean | null | Json[] | { [key: string]: Json };
