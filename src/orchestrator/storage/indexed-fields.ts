import type { Json } from "../../base/json.ts";
import type { Entry } from "./schemas/entries.ts";

/** Returns the other runs that are needed to read an entry. Retention keeps them for as long as it keeps the entry. */
export function linksOf(entry: Entry): (string | undefined)[] {
  switch (entry.type) {
    case "run.started":
      return [entry.spec.retryOf, entry.spec.parent?.run];
    case "script.launched":
      return entry.children.flatMap(({ continues, sharedWorktree, reused }) => [
        continues?.run,
        sharedWorktree?.run,
        reused?.run,
      ]);
    case "child.delegated":
      return [entry.run];
    case "worktree.leased":
      return [entry.holder.run];
    case "handoff.captured":
      return [entry.by?.run];
    default:
      return [];
  }
}

/** Returns the changes that an entry makes to a mission's state. A change with no value removes the name. */
export function missionChangesIn(entry: Entry): { mission: string; name: string; value?: Json }[] {
  if (entry.type === "script.rewound") return entry.restores;
  return entry.type === "script.answered" && entry.sets ? [entry.sets] : [];
}
