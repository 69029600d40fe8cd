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

// A child's own work is what its files hold beyond the commits of others that they are based on. Its history says which
// commits those can be, and the files must then agree with exactly one of them.

export interface OwnWork {
  base: string;
  /** Why the difference from `base` may not be the child's work. */
  doubt?: string;
  /** The doubt is about `base` itself, and not only about work that lies elsewhere. */
  isBaseUnknown?: boolean;
  /** `HEAD` is a commit of somebody else's other than `base`, as after a reset that left the files as they were. */
  isHeadForeign?: boolean;
  /** Commits of the child's that its files no longer hold. */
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

  // A worktree that was made again has lost the history that the doubt came from.
  if (start.doubt && start.isBaseUnknown) return unknown(start.doubt);
  if (["rebase-merge", "rebase-apply"].some((name) => existsSync(inGitDirectory(name))))
    return unknown(`Its child left a rebase unfinished. Finish or abort it in ${path}, or resume the child.`);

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
          `Its child changed its history so that its own work cannot be told apart from other commits. The work is in ${path}, where HEAD is ${head.slice(0, 12)}.`,
        );

  const stranded = await trace.strandedCommits(tree, head);
  const [first] = stranded;
  const hasSwitched = moves.some(({ type }) => type === "switched");
  if (!first)
    return own.doubt || !hasSwitched
      ? own
      : { ...own, doubt: await lostRevision(git, worktree, own.base, tree) };

  const place = first.from && first.from !== first.commit ? ` on the branch ${first.from}` : "";
  const doubt = `Its child made the commit ${first.commit.slice(0, 12)}${place}, and then switched to files that lack it. Switch back or merge it in ${path}, or resume the child.`;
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

/** A switch also removes work that the child never committed, if the commit that it leaves happens to hold the same. */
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
  return `Its child switched to files that lack the work of revision ${revision}. Name that with --revision ${revision}, switch back in ${path}, or resume the child.`;
}
