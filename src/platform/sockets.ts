import { lstatSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { LanesError } from "../base/errors.ts";
import { shortHash } from "./project.ts";

/**
 * The paths of a store's sockets. A socket's path has about 100 bytes, which rules out the store, and a
 * later host must find the same tmux server, which rules out `TMPDIR`.
 */
export function socketPaths(store: string): { host: string; tmux: string } {
  const folder = `/tmp/pi-lanes-${process.getuid?.()}`;
  makePrivateFolder(folder);

  const name = shortHash(store);
  return { host: join(folder, `${name}.host`), tmux: join(folder, `${name}.tmux`) };
}

export function makePrivateFolder(folder: string): void {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  if (!isPrivate(folder))
    throw new LanesError(
      "unsafe_folder",
      `${folder} must be a folder that only you can enter. Remove it and try again.`,
    );
}

/** After a reboot, anyone could have made a folder of that name. */
export function isPrivate(folder: string): boolean {
  const found = lstatSync(folder);
  return found.isDirectory() && found.uid === process.getuid?.() && (found.mode & 0o077) === 0;
}
