import { authorshipFormat, type Git, isOurBase } from "../../git/git.ts";

/** One change of `HEAD`, by what it does to the commits that the files are based on. */
export type HeadMove = { commit: string } & HeadChange;

type HeadChange =
  /** A commit was made here. `bringsIn` has a merge's other parents, and `isOurs` marks a copy of our base commit. */
  | { type: "made"; bringsIn: string[]; isOurs: boolean }
  /** A fast-forward merged an existing commit into the files. */
  | { type: "joined" }
  | { type: "rebaseStarted" | "rebaseAborted" }
  | { type: "rebaseFinished"; branch?: string }
  /** The files became those of another commit. For a detached `HEAD`, `from` or `to` is a commit and not a branch. */
  | { type: "switched"; from?: string; to?: string }
  /** The reflog does not say whether the files changed too, as after `git reset`. A new worktree logs no message. */
  | { type: "reset"; hasMessage: boolean };

/** Returns what the child did to the worktree's `HEAD`, oldest first, from the worktree's own reflog. */
export async function readHeadMoves(git: Git): Promise<HeadMove[]> {
  const format = [`--format=%H%n%P%n${authorshipFormat}%n%gs`, "-z", "--no-show-signature", "--no-patch"];
  const records = await git.records("log", "--walk-reflogs", ...format, "--ignore-missing", "HEAD", "--");
  return records.reverse().map(headMoveOf);
}

/** Parses one reflog entry. Git never translates these messages, so it is safe to match their text. */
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
