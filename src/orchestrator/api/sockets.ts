import { lstatSync, mkdirSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { LanesError } from "../../protocol/errors.ts";
import { shortHash } from "../../protocol/project.ts";

/**
 * The paths of a store's sockets. A socket's path has about 100 bytes, which rules out the store, and a
 * later host must find the same tmux server, which rules out `TMPDIR`.
 */
export function socketPaths(store: string): { host: string; tmux: string } {
  const { uid } = userInfo();
  const folder = `/tmp/pi-lanes-${uid}`;
  mkdirSync(folder, { recursive: true, mode: 0o700 });

  const found = lstatSync(folder);
  if (!found.isDirectory() || found.uid !== uid || (found.mode & 0o077) !== 0) {
    throw new LanesError(
      "refused",
      `${folder} must be a folder that only you can enter. Remove it and try again.`,
    );
  }

  const name = shortHash(store);
  return { host: join(folder, `${name}.host`), tmux: join(folder, `${name}.tmux`) };
}
