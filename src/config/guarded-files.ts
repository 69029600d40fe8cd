import { existsSync } from "node:fs";
import { join } from "node:path";

/** What pi loads only from a trusted project. */
export const guardedByPi = [
  "settings.json",
  "mcp.json",
  "extensions",
  "skills",
  "prompts",
  "themes",
  "SYSTEM.md",
  "APPEND_SYSTEM.md",
].map((name) => join(".pi", name));

/** Returns whether pi asks for trust here. Where it has nothing to load, pi reports trust that nobody granted. */
export function piAsksAbout(folder: string): boolean {
  return [...guardedByPi, join(".agents", "skills")].some((name) => existsSync(join(folder, name)));
}
