import { readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { hasCode, ifMissing } from "../base/errors.ts";

// Runs belong to a checkout, not to its path. A checkout has a random id in its own git directory, and its store names
// that id as its owner. This file only reads the two. The host writes them, in `orchestrator/checkout/claim.ts`.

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

export function readIfPresent(file: string): string | undefined {
  try {
    return readFileSync(file, "utf8");
  } catch (error) {
    return ifMissing(error);
  }
}

/** The checkout's own git directory. A linked worktree or a submodule has a file that points to it. */
export function gitDirectoryIn(root: string): string | undefined {
  const link = join(root, ".git");
  try {
    if (statSync(link).isDirectory()) return link;
    return resolve(root, readFileSync(link, "utf8").replace("gitdir:", "").trim());
  } catch (error) {
    return ifMissing(error);
  }
}

/** The git directory that a checkout shares with the other worktrees of its repository, as git would name it. */
export function commonDirectoryIn(root: string): string | undefined {
  const own = gitDirectoryIn(root);
  try {
    return own && realpathSync.native(resolve(own, readIfPresent(join(own, "commondir"))?.trim() ?? "."));
  } catch (error) {
    return ifMissing(error);
  }
}

export function checkoutId(root: string): string | undefined {
  const gitDirectory = gitDirectoryIn(root);
  return (gitDirectory && readIfPresent(idFile(gitDirectory))?.trim()) || undefined;
}

/** A store without an owner goes by its path. */
export function ownerOfStore(store: string): Owner | undefined {
  try {
    const { id, root, isCopy } = JSON.parse(readFileSync(ownerFile(store), "utf8"));
    return typeof id === "string" && typeof root === "string" ? { id, root, isCopy } : undefined;
  } catch (error) {
    // A store that we may not enter says so when it is opened, and a garbled file is written again.
    if (error instanceof SyntaxError || hasCode(error, "EACCES")) return undefined;
    return ifMissing(error);
  }
}

/** Whether the checkout is still where a host last saw it. If we may not look, we assume that it is. */
export function isInPlace({ id, root }: Owner): boolean {
  try {
    return checkoutId(root) === id;
  } catch {
    return true;
  }
}

/** Each store that a checkout with this id owns. There are several only if a copy could not be given a new id. */
export function storesOwnedBy(id: string, home: string): { store: string; owner: Owner }[] {
  let names: string[];
  try {
    names = readdirSync(home);
  } catch (error) {
    names = ifMissing(error) ?? [];
  }

  return names.sort().flatMap((name) => {
    const store = join(home, name);
    const owner = ownerOfStore(store);
    return owner?.id === id ? [{ store, owner }] : [];
  });
}

/** Finds the store of the checkout at `root`, or the place for a new one. `name` is what its path would call it. */
export function findStore(root: string, home: string, name: string): string {
  const id = checkoutId(root);
  const usual = join(home, name);
  const isOurs = (owner: Owner | undefined): boolean =>
    id !== undefined && owner?.id === id && owner.root === root;
  if (isOurs(ownerOfStore(usual))) return usual;

  // The same id at another path has moved here if it is no longer there. Otherwise this checkout is a copy.
  const owned = id ? storesOwnedBy(id, home) : [];
  const found =
    owned.find(({ owner }) => isOurs(owner)) ?? owned.find(({ owner }) => !owner.isCopy && !isInPlace(owner));
  if (found) return found.store;

  // Other checkouts that have been at this path keep their stores.
  let store = usual;
  for (let number = 2; ownerOfStore(store); number++) store = `${usual}-${number}`;
  return store;
}
