import type { Git } from "../../git/git.ts";
import { authorshipFormat, isOurBase } from "../../git/our-commits.ts";

// Reads what a child did to its worktree's `HEAD` from that worktree's own reflog.

/** One change of `HEAD`, by what it does to the commits that the files are based on. */
export type HeadMove = {
  commit: string;
} /** A commit was made here. A merge commit brings in its other parents, and a copy of our snapshot brings in that. */ & (
  | { type: "made"; bringsIn: string[]; isOurs: boolean }
  /** The files took in an existing commit by a fast-forward. */
  | { type: "joined" }
  | { type: "rebaseStarted" | "rebaseAborted" }
  | { type: "rebaseFinished"; branch?: string }
  /** The files became those of another commit. A detached `HEAD` has its commit in place of a branch's name. */
  | { type: "switched"; from?: string; to?: string }
  /** The reflog does not say whether the files followed, as after `git reset`. Making a worktree leaves no message. */
  | { type: "reset"; hasMessage: boolean }
);

/** Oldest first. */
export async function readHeadMoves(git: Git): Promise<HeadMove[]> {
  const format = [`--format=%H%n%P%n${authorshipFormat}%n%gs`, "--no-show-signature", "--no-patch"];
  const records = await git.records(
    "log",
    "--walk-reflogs",
    "-z",
    ...format,
    "--ignore-missing",
    "HEAD",
    "--",
  );
  return records.reverse().map(headMoveOf);
}

/** Git does not translate the messages of a reflog. */
function headMoveOf(record: string): HeadMove {
  const [commit = "", parents = "", authorship, message = ""] = record.split("\n");
  const [action = "", detail = ""] = message.split(": ");

  if (action.endsWith("(start)")) return { type: "rebaseStarted", commit };
  if (action.endsWith("(abort)")) return { type: "rebaseAborted", commit };
  if (action.endsWith("(finish)"))
    return { type: "rebaseFinished", commit, branch: /refs\/heads\/(\S+)/.exec(detail)?.[1] };
  if (/^(merge|pull)\b/.test(action) && detail.startsWith("Fast-forward")) return { type: "joined", commit };
  if (action === "rebase" && detail.startsWith("checkout "))
    return { type: "switched", commit, to: detail.split(" ")[1] };
  if (action === "checkout") {
    const [, from, to] = /^moving from (\S+) to (\S+)/.exec(detail) ?? [];
    return { type: "switched", commit, from, to };
  }
  if (/^(commit|merge|pull|rebase|cherry-pick|revert|am)\b/.test(action))
    return { type: "made", commit, bringsIn: parents.split(" ").slice(1), isOurs: isOurBase(authorship) };
  return { type: "reset", commit, hasMessage: message !== "" };
}
