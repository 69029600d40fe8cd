import type { ApplyStep, ApplyView } from "../api/handoff-schemas.ts";
import type { CleanReport } from "../api/handoffs.ts";
import { isSetAside } from "../api/handoffs.ts";
import { count, nameSome } from "../base/text.ts";

export function describeStep({ state, conflicts, reason }: ApplyStep): string {
  if (state === "conflict") return `conflicts in ${nameSome(conflicts)}`;
  return reason ?? state;
}

export function describeApply(apply: ApplyView): string[] {
  const { state, source, branch, steps, files, error } = apply;
  const place = `${source} (${branch ?? "detached HEAD"})`;
  const passed = steps.filter((step) => step.state === "passed");
  const titles = nameSome(passed.map(({ title }) => title));
  const fileCount = count(files.length, "file");
  if (state === "undone") return [`Undid the apply of ${titles} (${fileCount}) in ${place}.`];
  if (state === "kept")
    return [
      `Kept the apply of ${titles} (${fileCount}) in ${place}. The next undo reverts the apply before it.`,
    ];
  if (state === "paused") return [describePausedTrain(apply)];

  const marked = passed.flatMap(({ conflicts }) => conflicts);
  const setAside = apply.check === undefined ? [] : steps.filter(isSetAside);
  return [
    error?.message ??
      (files.length > 0
        ? `Applied ${titles}: ${fileCount} changed in ${place}. Nothing is staged.`
        : `Already applied: ${place} has all of ${titles}. Nothing was changed.`),
    ...(!error && marked.length > 0 ? [`Resolve the conflicts in ${nameSome(marked)}.`] : []),
    ...passed.flatMap(({ reason }) => (!error && reason ? `${reason}.` : [])),
    ...setAside.map((step) => `Set aside ${step.title}: ${describeStep(step)}.`),
  ];
}

export function describePausedTrain({ id, steps }: Pick<ApplyView, "id" | "steps">): string {
  return `The merge train of ${nameSome(steps.map(({ title }) => title))} was interrupted over a day ago, and waits for you. Run "pi-lanes train resume ${id}" or "pi-lanes train cancel ${id}".`;
}

export function describeClean({ removed, kept, expired }: CleanReport): string {
  const dropped = expired > 0 ? ` Dropped ${count(expired, "handoff")} past retention.` : "";
  return `Removed ${count(removed.length, "worktree")} and kept ${kept.length}.${dropped}`;
}

export function describeKept({ path, reason }: CleanReport["kept"][number]): string {
  return `Kept ${path}: ${reason}.`;
}
