import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { ifMissing } from "../../../base/errors.ts";
import type { Worktree } from "../../domain/worktree-state.ts";
import type { Git } from "../../git/git.ts";
import { mergeTrees } from "../../git/merge.ts";
import { gitDirectoryOf } from "../../git/repository.ts";
import type { Capture } from "../../storage/schemas/entries.ts";
import type { HeadMove } from "./history.ts";
import { Trace } from "./trace.ts";

// A child's own work is the difference between its files and their base, which is a commit that somebody else made.
// A child can change that base with a merge, a rebase, a switch or a reset, so the base is found in three steps:
// 1. `Trace` replays the reflog of `HEAD` and lists every commit that could be the base now.
// 2. The files are compared with those candidates. Exactly one candidate must fit.
// 3. That candidate must be known outside the worktree. Otherwise the child may have made it.
// If a step fails, the result has a `doubt`, and the user gets that explanation instead of a patch that may be wrong.

export interface OwnWork {
  base: string;
  /** Why the difference from `base` may not be the child's work. */
  doubt?: string;
  /** The doubt is about `base` itself, and not only about work that lies elsewhere. */
  isBaseUnknown?: boolean;
  /** `HEAD` is neither `base` nor one of the child's commits, as after a reset that left the files unchanged. */
  isHeadForeign?: boolean;
  /** The child's commits whose changes are no longer in the files. */
  stranded: NonNullable<Capture["stranded"]>;
}

export async function findOwnWork(
  git: Git,
  worktree: Worktree,
  { tree, head, moves }: { tree: string; head: string; moves: HeadMove[] },
): Promise<OwnWork> {
  const { start, path } = worktree;
  const inGitDirectory = (name: string): string => join(gitDirectoryOf(worktree), name);
  const unknown = (doubt: string): OwnWork => ({
    base: start.base,
    doubt,
    isBaseUnknown: true,
    stranded: [],
  });

  // A restored worktree has lost the reflog that caused the doubt, so the doubt cannot be resolved.
  if (start.doubt && start.isBaseUnknown) return unknown(start.doubt);
  if (["rebase-merge", "rebase-apply"].some((name) => existsSync(inGitDirectory(name))))
    return unknown(
      `The child left a rebase unfinished. Finish or abort the rebase in ${path}, or resume the child.`,
    );

  const trace = new Trace(git, worktree);
  await trace.followAll(moves, head);
  const merging = await readFile(inGitDirectory("MERGE_HEAD"), "utf8").catch(ifMissing);
  for (const commit of merging?.match(/\w+/g) ?? []) await trace.bringIn(commit);

  const basis = await trace.onlyFittingBase(tree);
  const own: OwnWork =
    basis?.commit && (await trace.isPublic(basis))
      ? {
          base: basis.commit,
          stranded: [],
          isHeadForeign: (head !== basis.commit && !trace.hasMade(head)) || undefined,
        }
      : unknown(
          `The child changed the git history, and its own work cannot be told apart from other commits. The work is in ${path}, where HEAD is ${head.slice(0, 12)}.`,
        );

  const stranded = await trace.strandedCommits(tree, head);
  const [first] = stranded;
  const hasSwitched = moves.some(({ type }) => type === "switched");
  if (!first)
    return own.doubt || !hasSwitched
      ? own
      : { ...own, doubt: await lostRevision(git, worktree, own.base, tree) };

  const place = first.from && first.from !== first.commit ? ` on the branch ${first.from}` : "";
  const doubt = `The child made the commit ${first.commit.slice(0, 12)}${place}, and then switched to files that lack this commit. Switch back or merge the commit in ${path}, or resume the child.`;
  return {
    ...own,
    doubt,
    stranded: stranded.map(({ commit, basis, from }) => ({
      commit,
      base: basis.commit ?? start.base,
      branch: from,
    })),
  };
}

/**
 * Returns a doubt if the files lack an earlier revision's work. A switch can remove work that the child never
 * committed, if the commit that the child leaves happens to have the same changes.
 */
async function lostRevision(
  git: Git,
  { captures, movedAt, path }: Worktree,
  base: string,
  tree: string,
): Promise<string | undefined> {
  const revision = captures.findLastIndex(({ doubt }) => !doubt) + 1;
  const earlier = captures[revision - 1];
  if (!earlier || revision < movedAt || (await git.isAncestor(earlier.base, base))) return undefined;

  const merged = await mergeTrees(git, { base: earlier.baseTree, ours: tree, theirs: earlier.tree });
  if (merged.tree === tree || merged.conflicts.length > 0) return undefined;
  return `The child switched to files that lack the work of revision ${revision}. Select that revision with --revision ${revision}, switch back in ${path}, or resume the child.`;
}
