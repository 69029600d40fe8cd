import type { Git } from "./git.ts";

// Reads what a child did to its worktree's `HEAD` from that worktree's own reflog.

/** One change of `HEAD`, by what it does to the commits that the files are based on. */
export type HeadMove =
  /** A commit was made here. A merge commit brings in its other parents. */
  | { type: "made"; commit: string; bringsIn: string[] }
  /** The files took in an existing commit, by a fast-forward or as a rebase began. */
  | { type: "joined"; commit: string }
  /** The files became those of another commit. `from` is the branch that was left, if there was one. */
  | { type: "switched"; commit: string; from?: string }
  /** The reflog does not say whether the files followed, as after `git reset`. */
  | { type: "reset"; commit: string };

/** Oldest first. */
export async function readHeadMoves(git: Git): Promise<HeadMove[]> {
  const format = ["--format=%H%n%P%n%gs", "--no-show-signature", "--no-patch"];
  const records = await git.records(
    "log",
    "--walk-reflogs",
    "-z",
    ...format,
    "--ignore-missing",
    "HEAD",
    "--",
  );
  return records.reverse().map((record) => {
    const [commit = "", parents = "", message = ""] = record.split("\n");
    return headMoveOf(commit, parents.split(" "), message);
  });
}

/** Git does not translate the messages of a reflog. */
export function headMoveOf(commit: string, parents: string[], message: string): HeadMove {
  const [action = "", detail = ""] = message.split(": ");

  if (action.endsWith("(start)") || (/^(merge|pull)\b/.test(action) && detail.startsWith("Fast-forward")))
    return { type: "joined", commit };
  if (action.endsWith("(abort)")) return { type: "switched", commit };
  if (action === "checkout")
    return { type: "switched", commit, from: /^moving from (\S+)/.exec(detail)?.[1] };
  if (/^(commit|merge|pull|rebase|cherry-pick|revert|am)\b/.test(action))
    return { type: "made", commit, bringsIn: parents.slice(1) };
  return { type: "reset", commit };
}
