import { lstat, readFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { ifMissing, isStoreFailure } from "../../base/errors.ts";
import { forEachFile } from "../../platform/disk.ts";
import { enclosingCheckout, resolveRealPath } from "../../platform/project.ts";
import { canWrite } from "../domain/child-abilities.ts";
import { outcomeOf, verdictOf } from "../domain/state.ts";
import { Git } from "../git/git.ts";
import { write } from "../state/exports.ts";
import type { Run, RunChild } from "../state/run.ts";

// A review of the checkout is valid only while the checkout does not change. Nothing here writes to the repository.

/** Larger files, and files beyond this number, are compared by size and time instead of by content. */
const hashedBytes = 4 * 1024 * 1024;
const hashedFiles = 2000;

interface CheckoutState {
  head?: string;
  /** Each path that differs from `head`, with an identifier of its content. The identifier is empty for a deleted path. */
  changed: [path: string, content: string][];
}

/** Returns whether a child's answer describes the checkout: it worked there, and it is read-only or gave a verdict. */
export function observesCheckout({ run, child }: RunChild): boolean {
  return (
    !run.handoffOf(child) &&
    (!canWrite(child.plan) || verdictOf(child.success ?? outcomeOf(child)) !== undefined)
  );
}

function hasObservers(run: Run): boolean {
  return [run, ...run.ancestors()].some((each) =>
    [...each.state.children.values()].some((child) => observesCheckout({ run: each, child })),
  );
}

/** Saves the state of the checkout at the end of a run. */
export async function saveCheckoutState(run: Run): Promise<void> {
  const checkout = hasObservers(run) && enclosingCheckout(run.state.spec.cwd);
  // If git fails, no file is saved, and a retry then treats the state as unknown.
  const state = checkout && (await readState(new Git({ cwd: checkout })).catch(() => undefined));
  if (state) await write(run.layout.checkout, JSON.stringify(state));
}

/**
 * Returns whether the checkout has changed since a run ended, or `undefined` if that is not known. Changes to the run's
 * script and to `.pi/` do not count, and neither do applies of the run's handoffs.
 */
export async function hasCheckoutChanged(
  run: Run,
  scripts: (string | undefined)[],
): Promise<boolean | undefined> {
  const checkout = enclosingCheckout(run.state.spec.cwd);
  const saved = checkout && (await readFile(run.layout.checkout, "utf8").catch(ifMissing));
  if (!checkout || !saved) return undefined;

  try {
    const git = new Git({ cwd: checkout });
    const [before, now] = await Promise.all([
      readContents(git, JSON.parse(saved) as CheckoutState),
      readState(git).then((state) => readContents(git, state)),
    ]);
    const ignored = scripts.flatMap((path) => (path ? relative(checkout, resolveRealPath(path)) : []));
    const differing = [...new Set([...before.keys(), ...now.keys()])].filter(
      (path) =>
        (before.get(path) || "") !== (now.get(path) || "") &&
        !ignored.includes(path) &&
        !/(^|\/)\.pi\//.test(path),
    );

    const applied = appliedAt(run);
    const isUsers = async (path: string): Promise<boolean> =>
      !applied.has(path) ||
      Math.floor((await lstat(join(checkout, path)).catch(ifMissing))?.mtimeMs ?? 0) >
        (applied.get(path) as number);
    return (await forEachFile(differing, isUsers)).includes(true);
  } catch (error) {
    if (isStoreFailure(error)) throw error;
    // The commit at which the run ended may be gone, which means that the checkout has changed.
    return true;
  }
}

async function readState(git: Git): Promise<CheckoutState> {
  const options = ["--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none"];
  const [head, records] = await Promise.all([git.findCommit("HEAD"), git.records("status", ...options)]);
  const files = await forEachFile(records, async (record) => {
    const path = record.slice(3);
    return { path, found: await lstat(join(git.options.cwd, path)).catch(ifMissing) };
  });

  const hashable = files.filter(
    ({ path, found }) => found?.isFile() && found.size <= hashedBytes && !/^"|[\r\n]/.test(path),
  );
  const paths = hashable.slice(0, hashedFiles).map(({ path }) => path);
  const ids =
    paths.length > 0
      ? await git.with({ input: `${paths.join("\n")}\n` }).line("hash-object", "--stdin-paths")
      : "";
  const hashes = new Map(ids.split("\n").map((id, index) => [paths[index], id]));

  return {
    head,
    changed: files.map(({ path, found }) => [
      path,
      hashes.get(path) ?? (found ? `${found.size} ${found.mtimeMs}` : ""),
    ]),
  };
}

/** Returns the content identifier of every file by path, so that a commit which changes no file makes no difference. */
async function readContents(git: Git, { head, changed }: CheckoutState): Promise<Map<string, string>> {
  const listed = head ? await git.records("ls-tree", "-r", "-z", head) : [];
  const committed = listed.map((record): [string, string] => {
    const tab = record.indexOf("\t");
    return [record.slice(tab + 1), record.slice(record.lastIndexOf(" ", tab) + 1, tab)];
  });
  return new Map([...committed, ...changed]);
}

/** Returns when each path was last written by an apply of one of the run's handoffs. */
function appliedAt(run: Run): Map<string, number> {
  const applications = run.handoffs().flatMap(({ worktree }) => worktree.applications);
  return new Map(
    applications
      .toSorted((a, b) => a.at - b.at)
      .flatMap(({ apply, at }) => run.filesOfApply(apply).map((path) => [path, at])),
  );
}
