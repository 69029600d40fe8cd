import { randomUUID } from "node:crypto";
import { statSync } from "node:fs";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { hasCode } from "../../base/errors.ts";
import { checkIsInPlace, isOwnedByItsCheckout, type Project } from "../../platform/project.ts";
import {
  checkoutId,
  gitDirectoryIn,
  idFile,
  isInPlace,
  type Owner,
  ownerFile,
  storesOwnedBy,
} from "../../platform/store-lookup.ts";

/**
 * Makes the checkout at the project's root the owner of the store, and gives it an id if it has none of its own.
 * Only the host may do this. Throws `checkout_moved` if the store belongs to a checkout that is no longer at its path.
 */
export function claimStore(project: Project): void {
  if (isOwnedByItsCheckout(project)) return;
  checkIsInPlace(project);

  const owner = identify(project);
  if (owner) writeFileAtomic.sync(ownerFile(project.store), `${JSON.stringify(owner)}\n`);
}

/** Returns nothing for a folder without git, or for a git directory that has no id and cannot be written. */
function identify({ root, store }: Project): Owner | undefined {
  const gitDirectory = gitDirectoryIn(root);
  if (!gitDirectory) return undefined;

  const id = checkoutId(root);
  const others = (id ? storesOwnedBy(id, dirname(store)) : []).map(({ owner }) => owner);
  const original = others.find((owner) => !owner.isCopy && isInPlace(owner));
  if (id && !original) return { id, root };

  // A copy of a linked worktree shares the original's git directory, so a new id would replace the original's id.
  const isShared = original && isSameFolder(gitDirectoryIn(original.root), gitDirectory);
  const fresh = isShared ? undefined : writeNewId(gitDirectory);
  if (fresh) return { id: fresh, root };
  return id === undefined ? undefined : { id, root, isCopy: true };
}

function writeNewId(gitDirectory: string): string | undefined {
  const id = randomUUID();
  try {
    writeFileAtomic.sync(idFile(gitDirectory), `${id}\n`);
    return id;
  } catch (error) {
    // Without an id, the store is found by the checkout's path.
    if (hasCode(error, "EROFS", "EACCES", "EPERM", "ENOENT", "ENOTDIR")) return undefined;
    throw error;
  }
}

function isSameFolder(one: string | undefined, other: string): boolean {
  const [a, b] = [one && statSync(one), statSync(other)];
  return Boolean(a && a.dev === b.dev && a.ino === b.ino);
}
