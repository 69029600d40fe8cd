import manifest from "../../package.json" with { type: "json" };

export const version: string = manifest.version;

/** Increase this whenever an older client and a newer host, or the reverse, would misunderstand each other. */
export const protocolVersion = 2;

/** The oldest Node that pi runs on. */
export const oldestNode = "22.19.0";

/** The oldest versions that Pi Lanes supports. */
export const oldest = { pi: "1.11.0", git: "2.38", tmux: "3.2" };

export function versionIn(output: string): string | undefined {
  return /\d+(\.\d+)+/.exec(output)?.[0];
}

/** Compares dotted version numbers, such as `22.9.0` with `22.19.0`. */
export function isAtLeast(found: string, wanted: string): boolean {
  // Not `localeCompare`, which would load ICU's tables into every process.
  const padded = (version: string): string => version.replace(/\d+/g, (part) => part.padStart(8, "0"));
  return padded(found) >= padded(wanted);
}
