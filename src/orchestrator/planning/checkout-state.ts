import { lstat, readFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { ifMissing, isStoreFailure } from "../../base/errors.ts";
import { forEachFile } from "../../platform/disk.ts";
import { enclosingCheckout, realPathOf } from "../../platform/project.ts";
import { canWrite } from "../domain/child-abilities.ts";
import { outcomeOf, verdictOf } from "../domain/state.ts";
import { Git } from "../git/git.ts";
import { write } from "../state/exports.ts";
import type { Run, RunChild } from "../state/run.ts";

// A review of the checkout holds only for as long as the checkout stays as it was. Nothing here writes to the repository.

/** Larger files, and files beyond this number, are compared by size and time instead of by content. */
const hashedBytes = 4 * 1024 * 1024;
const hashedFiles = 2000;

interface CheckoutState {
  head?: string;
  /** For each path that differs from `head`, what identifies its content. A deleted path has an empty text. */
  changed: [path: string, content: string][];
}

/** Whether a child's answer is about the checkout: it worked there, and it cannot write or it gave a verdict. */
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

/** To be called as a run ends. */
export async function saveCheckoutState(run: Run): Promise<void> {
  const checkout = hasObservers(run) && enclosingCheckout(run.state.spec.cwd);
  // If git cannot say, a retry finds no file, and knows that it does not know.
  const state = checkout && (await readState(new Git({ cwd: checkout })).catch(() => undefined));
  if (state) await write(run.layout.checkout, JSON.stringify(state));
}

/**
 * Whether the checkout differs from how a run left it, apart from the run's script, `.pi/` and what has been applied
 * of the run's handoffs. Resolves to `undefined` if that is not known.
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
      contentsOf(git, JSON.parse(saved) as CheckoutState),
      readState(git).then((state) => contentsOf(git, state)),
    ]);
    const ignored = scripts.flatMap((path) => (path ? relative(checkout, realPathOf(path)) : []));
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
    // The commit that the run left may be gone, and the checkout has then changed.
    return true;
  }
}

async function readState(git: Git): Promise<CheckoutState> {
  const options = ["--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none"];
  const [head, records] = await Promise.all([git.commitOf("HEAD"), git.records("status", ...options)]);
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

/** By path, for every file. So a commit that changes no file makes no difference. */
async function contentsOf(git: Git, { head, changed }: CheckoutState): Promise<Map<string, string>> {
  const listed = head ? await git.records("ls-tree", "-r", "-z", head) : [];
  const committed = listed.map((record): [string, string] => {
    const tab = record.indexOf("\t");
    return [record.slice(tab + 1), record.slice(record.lastIndexOf(" ", tab) + 1, tab)];
  });
  return new Map([...committed, ...changed]);
}

/** When each path was last written by an apply of one of the run's handoffs. */
function appliedAt(run: Run): Map<string, number> {
  const applications = [...run.state.handoffs.values()].flatMap(
    (child) => run.handoffOf(child)?.worktree.applications ?? [],
  );
  return new Map(
    applications
      .toSorted((a, b) => a.at - b.at)
      .flatMap(({ apply, at }) => run.filesOfApply(apply).map((path) => [path, at])),
  );
}
