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

/** pi asks only where it has something to load. Elsewhere it calls a folder trusted that nobody has vouched for. */
export function piAsksAbout(folder: string): boolean {
  return [...guardedByPi, join(".agents", "skills")].some((name) => existsSync(join(folder, name)));
}
