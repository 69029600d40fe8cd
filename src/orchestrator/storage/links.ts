import type { Entry } from "./schemas/entries.ts";

/** The other runs without which an entry cannot be read. Retention keeps them for as long as it keeps the entry. */
export function linksOf(entry: Entry): string[] {
  return namedIn(entry).filter((run) => run !== undefined);
}

function namedIn(entry: Entry): (string | undefined)[] {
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
