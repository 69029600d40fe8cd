import { ourEmail } from "./git.ts";

/** The subjects of the commits that we make as bases. They may hold files that the user has never committed. */
export const baseSubjects = {
  snapshot: "Snapshot of uncommitted changes",
  join: "Commits that the child brought in",
};

/** What `isOurBase` needs from `git log`. A copy that a rebase makes keeps both of these. */
export const authorshipFormat = "%ae %s";

export function isOurBase(authorship = ""): boolean {
  return Object.values(baseSubjects).some((subject) => authorship === `${ourEmail} ${subject}`);
}
