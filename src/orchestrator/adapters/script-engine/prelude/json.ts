import type { Json } from "../../../../base/json.ts";
import { limits } from "../../../../base/limits.ts";

/** Copies a value that is about to leave the sandbox. Throws for a value that JSON would silently lose. */
export function toJson(value: unknown, path: string, ancestors: unknown[] = []): Json {
  const refuse = (what: string): never => {
    throw new TypeError(`${path} is ${what}, and only JSON can leave a script.`);
  };

  if (value === undefined || value === null) return null;
  if (typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "number") return Number.isFinite(value) ? value : refuse(String(value));
  if (typeof value !== "object") return refuse(`a ${typeof value}`);

  if (ancestors.includes(value)) return refuse("a cycle");
  if (ancestors.length >= limits.jsonDepth) return refuse(`nested more than ${limits.jsonDepth} deep`);
  if (value instanceof Promise) return refuse("a promise that was not awaited");
  if (value instanceof Map || value instanceof Set || value instanceof RegExp)
    return refuse(`a ${value.constructor.name}`);

  const within = [...ancestors, value];
  if (value instanceof Error) return { name: value.name, message: value.message };
  if ("toJSON" in value && typeof value.toJSON === "function") return toJson(value.toJSON(), path, within);
  if (Array.isArray(value))
    return Array.from(value, (item, index) => toJson(item, `${path}[${index}]`, within));

  const defined = Object.entries(value).filter(([, item]) => item !== undefined);
  return Object.fromEntries(defined.map(([name, item]) => [name, toJson(item, `${path}.${name}`, within)]));
}

export function deepFreeze<Value>(value: Value): Value {
  if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(deepFreeze);
  return value;
}
