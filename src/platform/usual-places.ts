import { accessSync, constants, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import type { Environment } from "./environment.ts";
import { resolveUserPath } from "./environment.ts";

// An editor that was started from a dock icon may have none of what a shell's profile adds to PATH.

/** Where version managers keep each Node, with its global packages. `*` is the version. */
const usualPlaces = [
  "~/.nvm/versions/node/*/bin",
  "~/.local/share/fnm/node-versions/*/installation/bin",
  "~/Library/Application Support/fnm/node-versions/*/installation/bin",
  "~/.fnm/node-versions/*/installation/bin",
  "~/.local/share/mise/installs/node/*/bin",
  "~/.asdf/installs/nodejs/*/bin",
  "~/.nodenv/versions/*/bin",
  "~/.volta/bin",
  "~/.npm-global/bin",
  "~/.local/share/pnpm",
  "~/Library/pnpm",
  "~/.bun/bin",
  "~/.local/bin",
  "~/.nix-profile/bin",
  "/opt/homebrew/bin",
  "/usr/local/bin",
];

export const usualPlacesInWords =
  "the folders of nvm, fnm, mise, asdf, nodenv, Volta, pnpm, Bun, Nix and Homebrew, ~/.npm-global/bin and ~/.local/bin";

function holds(folder: string, program: string): boolean {
  try {
    accessSync(join(folder, program), constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** The newest version comes first. */
function foldersAt(place: string, env: Environment): string[] {
  const [parent = "", within] = resolveUserPath(place, { HOME: env.HOME ?? homedir() }).split("*");
  if (within === undefined) return [parent];
  if (!holds(parent, ".")) return [];

  const versions = readdirSync(parent).sort((a, b) => b.localeCompare(a, "en", { numeric: true }));
  return versions.map((version) => join(parent, version, within));
}

/** With a PATH on which pi and its Node are found, if they are in any usual place. One that has pi is left alone. */
export function withPiOnPath(env: Environment): Environment {
  const path = (env.PATH ?? "").split(delimiter).filter(Boolean);
  const named = env.PI_LANES_PI?.includes("/") ? dirname(resolveUserPath(env.PI_LANES_PI, env)) : undefined;
  if (named ? path.includes(named) : path.some((folder) => holds(folder, "pi"))) return env;

  const folders = usualPlaces.flatMap((place) => foldersAt(place, env));
  const pi = named ?? folders.find((folder) => holds(folder, "pi"));
  const node = [pi ?? [], path, folders].flat().find((folder) => holds(folder, "node"));

  // The Node that pi was installed with must come before an older one of the system's.
  const first = node && !path.includes(node) ? [node] : [];
  return { ...env, PATH: [...new Set([...first, ...path, ...(pi && !named ? [pi] : [])])].join(delimiter) };
}
