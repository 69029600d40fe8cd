import { readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { hasCode, ifMissing } from "../base/errors.ts";

// Runs belong to a checkout, not to its path. A checkout has a random id in its own git directory, and its store names
// that id as its owner. This file only reads the two. The host writes them, in `orchestrator/startup/claim.ts`.

export interface Owner {
  id: string;
  /** Where a host last saw the checkout. */
  root: string;
  /** The checkout is a copy that could not be given a new id. The store then never follows that id to another path. */
  isCopy?: boolean;
}

export function ownerFile(store: string): string {
  return join(store, "checkout.json");
}

export function idFile(gitDirectory: string): string {
  return join(gitDirectory, "pi-lanes-id");
}

function unlessMissing<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch (error) {
    return ifMissing(error);
  }
}

export function readIfPresent(file: string): string | undefined {
  return unlessMissing(() => readFileSync(file, "utf8"));
}

/** Returns the checkout's own git directory. In a linked worktree or a submodule, `.git` is a file that names it. */
export function gitDirectoryIn(root: string): string | undefined {
  const link = join(root, ".git");
  return unlessMissing(() => {
    if (statSync(link).isDirectory()) return link;
    return resolve(root, readFileSync(link, "utf8").replace("gitdir:", "").trim());
  });
}

/** Returns the git directory that all worktrees of a repository share, spelled as git would spell it. */
export function commonDirectoryIn(root: string): string | undefined {
  const own = gitDirectoryIn(root);
  const common = own && resolve(own, readIfPresent(join(own, "commondir"))?.trim() ?? ".");
  return common && unlessMissing(() => realpathSync.native(common));
}

export function checkoutId(root: string): string | undefined {
  const gitDirectory = gitDirectoryIn(root);
  return (gitDirectory && readIfPresent(idFile(gitDirectory))?.trim()) || undefined;
}

/** Reads the owner of a store. A store without an owner is found by the path of its checkout. */
export function readStoreOwner(store: string): Owner | undefined {
  try {
    const { id, root, isCopy } = JSON.parse(readFileSync(ownerFile(store), "utf8"));
    return typeof id === "string" && typeof root === "string" ? { id, root, isCopy } : undefined;
  } catch (error) {
    // Opening the store reports a lack of permission, and the host writes a damaged file again.
    if (error instanceof SyntaxError || hasCode(error, "EACCES")) return undefined;
    return ifMissing(error);
  }
}

/** Returns whether the checkout is still where a host last saw it. */
export function isInPlace({ id, root }: Owner): boolean {
  try {
    return checkoutId(root) === id;
  } catch {
    // If we cannot read the id, we have no proof that the checkout has moved.
    return true;
  }
}

/** Returns the stores that a checkout id owns. There are several only if a copy could not be given a new id. */
export function storesOwnedBy(id: string, home: string): { store: string; owner: Owner }[] {
  const names = unlessMissing(() => readdirSync(home)) ?? [];
  return names.sort().flatMap((name) => {
    const store = join(home, name);
    const owner = readStoreOwner(store);
    return owner?.id === id ? [{ store, owner }] : [];
  });
}

/** Finds the store of the checkout at `root`, or the place for a new store. `name` is the default for that path. */
export function findStore(root: string, home: string, name: string): string {
  const id = checkoutId(root);
  const usual = join(home, name);
  const isOurs = (owner: Owner | undefined): boolean =>
    id !== undefined && owner?.id === id && owner.root === root;
  if (isOurs(readStoreOwner(usual))) return usual;

  // If the id is recorded at another path and is no longer there, the checkout has moved. Otherwise it is a copy.
  const owned = id ? storesOwnedBy(id, home) : [];
  const found =
    owned.find(({ owner }) => isOurs(owner)) ?? owned.find(({ owner }) => !owner.isCopy && !isInPlace(owner));
  if (found) return found.store;

  // Other checkouts that have been at this path keep their stores.
  let store = usual;
  for (let number = 2; readStoreOwner(store); number++) store = `${usual}-${number}`;
  return store;
}
