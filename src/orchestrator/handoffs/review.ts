import type { ChangedFile, HandoffStatus } from "../../api/handoffs.ts";
import type { HostApi } from "../../api/methods.ts";
import { LanesError } from "../../base/errors.ts";
import { limits } from "../../base/limits.ts";
import { count, nameSome } from "../../base/text.ts";
import type { Environment } from "../../platform/environment.ts";
import { handoffStatus, isRunning } from "../domain/worktree-state.ts";
import { changesBetween } from "../git/changes.ts";
import { Git, type GitOptions } from "../git/git.ts";
import { nameOf } from "../git/names.ts";
import { readAttribute } from "../git/tree.ts";
import type { Handoff, RunChild } from "../state/run.ts";
import type { Runs } from "../state/runs.ts";
import type { Services } from "../state/services.ts";
import type { Capture } from "../storage/schemas/entries.ts";
import type { ChildAddress } from "../storage/schemas/plans.ts";
import { managerOf } from "../worktrees/manager.ts";

// The diff editor reads a handoff from the repository's objects, so a review still works after the worktree is gone.

const longestLfsPointer = 1024;

/** Finds a handoff by the key of any child that works in its worktree, or else by the name of its lane. */
export function handoffAt(runs: Runs, { run: id, key }: ChildAddress): Handoff {
  const run = runs.find(id);
  const ofLane = [...run.state.handoffs.values()].findLast(({ plan }) => plan.stage?.lane === key);
  const handoff = run.handoffOf(run.state.children.get(key) ?? ofLane ?? run.child(key));

  if (handoff) return handoff;
  throw new LanesError("no_worktree", `"${key}" has no handoff: it did not run in a worktree.`);
}

/** Returns the named handoffs of a run or, if none is named, those in one of the given states. */
export function handoffsIn(runs: Runs, id: string, keys: string[], states: HandoffStatus[]): Handoff[] {
  if (keys.length > 0) return [...new Set(keys)].map((key) => handoffAt(runs, { run: id, key }));

  const found = runs.find(id).handoffs();
  return found.filter(({ child, worktree }) => states.includes(handoffStatus(child, worktree)));
}

export function handoffName({ child, worktree }: Omit<Handoff, "run">): string {
  return worktree.lane ?? child.plan.key;
}

/** Lets git use the caller's credentials and configuration for this handoff, unless a live run has its own. */
export function useCallerEnvironment({ run }: Handoff, env: Environment | undefined): void {
  if (env && (!run.root.gitEnvironment || run.root.state.ended)) run.root.gitEnvironment = env;
}

/** Returns the named or latest revision, and throws if it is unusable. A child that never started has none. */
export function finishedCapture({ child, worktree }: Handoff, revision?: number): Capture | undefined {
  const key = handoffName({ child, worktree });
  const { captures, captureFailure } = worktree;
  if (isRunning(child, worktree))
    throw new LanesError(
      "still_running",
      `"${key}" is still running, and has no patch yet. Wait for it, or stop it.`,
    );
  if (captureFailure && revision === undefined) throw new LanesError("git_failed", captureFailure);
  checkIsNotExpired({ child, worktree });

  const capture = captures[(revision ?? captures.length) - 1];
  if (revision !== undefined && !capture)
    throw new LanesError(
      "not_found",
      `"${key}" has no revision ${revision}. It has ${count(captures.length, "revision")}.`,
    );
  if (capture?.doubt) throw new LanesError("handoff_unclear", `"${key}" has no patch. ${capture.doubt}`);
  return capture;
}

/** Captures the worktree again, and throws if that finds edits that the user cannot have seen in a diff. */
export async function checkIsUnedited(services: Services, handoff: Handoff): Promise<void> {
  const { run, worktree } = handoff;
  const before = worktree.captures.findLast(({ doubt }) => !doubt);
  const revision = worktree.captures.length;
  if (!isRunning(handoff.child, worktree)) await managerOf(services, handoff).refresh();

  const now = worktree.captures.at(-1);
  const isNew = before && now && !now.doubt && worktree.captures.length > revision;
  if (!isNew || (now.tree === before.tree && now.baseTree === before.baseTree)) return;

  const key = handoffName(handoff);
  const edited = (await changesBetween(sourceGit(handoff), before.tree, now.tree)).map(({ path }) => path);
  throw new LanesError(
    "handoff_changed",
    `Nothing was done, because "${key}" has changed in its worktree${edited.length > 0 ? `: ${nameSome(edited)}` : ""}. It is now revision ${worktree.captures.length}. Review the new revision ("pi-lanes diff ${run.id} ${key}"), and then try again.`,
  );
}

export function checkIsNotExpired({ child, worktree }: Omit<Handoff, "run">): void {
  if (!worktree.isExpired) return;
  throw new LanesError(
    "expired",
    `The handoff of "${handoffName({ child, worktree })}" was removed because it was older than lanes.retentionDays. Run its task again.`,
  );
}

/** Returns the base and tree to show. Reads the worktree if its child is running, or if `isFresh` is set. */
async function readVersion(
  services: Services,
  handoff: Handoff,
  { isFresh, revision }: { isFresh: boolean; revision?: number },
): Promise<{ base: string; tree: string }> {
  const { child, worktree } = handoff;
  const manager = managerOf(services, handoff);
  if (isRunning(child, worktree)) return manager.preview();

  if (isFresh) await manager.refresh();
  return finishedCapture(handoff, revision) ?? { base: worktree.base, tree: worktree.base };
}

export async function handoffFiles(
  services: Services,
  runs: Runs,
  { against, isFresh, revision, env, ...address }: HostApi["handoff.files"]["params"],
): Promise<ChangedFile[]> {
  const handoff = handoffAt(runs, address);
  useCallerEnvironment(handoff, env);
  const { base, tree } = await readVersion(services, handoff, { isFresh, revision });

  const before =
    typeof against === "object"
      ? (await readVersion(services, handoffAt(runs, against), { isFresh })).tree
      : (against === "lastReview" && handoff.worktree.sentBackAt) || base;
  const git = sourceGit(handoff);
  const files = await changesBetween(git, before, tree);

  // Git counts the lines of an LFS pointer, which say nothing about the file.
  const paths = files.map(({ path }) => nameOf(path));
  const filters = await readAttribute(git, "filter", paths);
  return files.map((file, index) => (filters[index] === "lfs" ? { ...file, lines: undefined } : file));
}

/** One version of a file. The path decides whether git stores it in another form, as LFS and git-crypt do. */
interface StoredFile {
  object: string;
  path: string;
}

export async function fileSize(handoff: Handoff, file: StoredFile): Promise<number> {
  return (await inspectFile(sourceGit(handoff), file)).size;
}

async function inspectFile(
  git: Git,
  { object, path }: StoredFile,
): Promise<{ size: number; isFiltered: boolean }> {
  const [[filter], stored] = await Promise.all([
    readAttribute(git, "filter", [nameOf(path)]),
    git.line("cat-file", "-s", object),
  ]);
  const isPointer = filter === "lfs" && Number(stored) < longestLfsPointer;
  const pointer = isPointer ? await git.run("cat-file", "blob", object) : "";
  const size = Number(/^size (\d+)$/m.exec(pointer)?.[1] ?? stored);
  return { size, isFiltered: filter !== undefined && filter !== "unset" };
}

/** Returns the file as it would be in the checkout. */
export async function readFileVersion(handoff: Handoff, file: StoredFile): Promise<Buffer> {
  const git = sourceGit(handoff);
  const { size, isFiltered } = await inspectFile(git, file);
  if (size > limits.viewedFileBytes) {
    throw new LanesError(
      "limit",
      "This file is too large to show (over 50 MiB). The patch holds the whole file.",
    );
  }
  return git.bytes(
    "cat-file",
    ...(isFiltered ? ["--filters", `--path=${file.path}`] : ["blob"]),
    file.object,
  );
}

/** Returns the child that last changed the worktree, which several children may share. */
export function authorOf(handoff: Handoff): RunChild {
  const { author } = handoff.worktree;
  return author ? handoff.run.others.at(author) : handoff;
}

/** Returns a git for the checkout that a handoff came from, with the environment of the handoff's run. */
export function sourceGit({ run, worktree }: Omit<Handoff, "child">, options: Partial<GitOptions> = {}): Git {
  return new Git({ cwd: worktree.source, env: run.root.gitEnvironment, ...options });
}
