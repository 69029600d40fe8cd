import { ourEmail } from "./git.ts";

/** The subjects of the commits that we make as bases. They may hold files that the user has never committed. */
export const baseSubjects = {
  snapshot: "Snapshot of uncommitted changes",
  join: "Commits that the child brought in",
};

/** The `git log` format that `isOurBase` reads. A rebase keeps both fields when it copies a commit. */
export const authorshipFormat = "%ae %s";

export function isOurBase(authorship = ""): boolean {
  return Object.values(baseSubjects).some((subject) => authorship === `${ourEmail} ${subject}`);
}
