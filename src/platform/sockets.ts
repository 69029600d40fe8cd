import { lstatSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { LanesError } from "../base/errors.ts";
import { shortHash } from "./project.ts";

/**
 * Returns the paths of a store's sockets. They cannot be in the store, because a socket's path is limited to about 100
 * bytes. They cannot depend on `TMPDIR`, because a later host must find the same tmux server.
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

/** Returns whether only this user can enter the folder. After a reboot, anyone could have created it. */
export function isPrivate(folder: string): boolean {
  const found = lstatSync(folder);
  return found.isDirectory() && found.uid === process.getuid?.() && (found.mode & 0o077) === 0;
}
