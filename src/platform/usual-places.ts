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

function canExecute(folder: string, program: string): boolean {
  try {
    accessSync(join(folder, program), constants.X_OK);
    return true;
  } catch {
    // The program is missing or is not executable.
    return false;
  }
}

/** Expands the `*` in a place, with the newest version first. */
function foldersAt(place: string, env: Environment): string[] {
  const [parent = "", within] = resolveUserPath(place, { HOME: env.HOME ?? homedir() }).split("*");
  if (within === undefined) return [parent];
  if (!canExecute(parent, ".")) return [];

  const versions = readdirSync(parent).sort((a, b) => b.localeCompare(a, "en", { numeric: true }));
  return versions.map((version) => join(parent, version, within));
}

/** Adds pi and its Node to PATH, if they are in a usual place. A PATH that already has pi stays unchanged. */
export function withPiOnPath(env: Environment): Environment {
  const path = (env.PATH ?? "").split(delimiter).filter(Boolean);
  const named = env.PI_LANES_PI?.includes("/") ? dirname(resolveUserPath(env.PI_LANES_PI, env)) : undefined;
  if (named ? path.includes(named) : path.some((folder) => canExecute(folder, "pi"))) return env;

  const folders = usualPlaces.flatMap((place) => foldersAt(place, env));
  const pi = named ?? folders.find((folder) => canExecute(folder, "pi"));
  const node = [pi ?? [], path, folders].flat().find((folder) => canExecute(folder, "node"));

  // The Node that pi was installed with must come before an older system Node.
  const first = node && !path.includes(node) ? [node] : [];
  return { ...env, PATH: [...new Set([...first, ...path, ...(pi && !named ? [pi] : [])])].join(delimiter) };
}
