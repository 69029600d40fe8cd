import type { ApplyStep, ApplyView, ReviewComment } from "./handoff-schemas.ts";

// Handoffs and applies as clients see them. `pi-lanes --json` prints these too.

export type { ApplyStep, ApplyView, ReviewComment };

export type HandoffStatus =
  "pending" | "ready" | "empty" | "applied" | "discarded" | "superseded" | "attention";

export interface HandoffView {
  state: HandoffStatus;
  /** The run that made the handoff. The handoff is listed under this run. */
  run: string;
  /** A lane's handoff is named by the lane's key. */
  lane?: string;
  /** The checkout that the worktree was made from. The handoff is applied to this checkout. */
  source: string;
  /** Absent while there is no worktree. */
  worktreePath?: string;
  branch?: string;
  /** The output of the set-up command. It is set from the start of that command until the command succeeds. */
  setupLogPath?: string;
  patchPath?: string;
  baseCommit: string;
  /** Counts the captures that found something new. */
  revision: number;
  changes?: { files: number; added: number; removed: number };
  /** Why the handoff is applied only when named: it is unfinished, its gate failed, or a review blocked it. */
  objection?: string;
  /** A warning that the handoff has changed since it passed a review or a gate. */
  caution?: string;
  /** The files that have been applied separately. */
  appliedFiles: string[];
  /** The comments that have not been sent yet. */
  comments: ReviewComment[];
  /** The handoff has changed since it was last sent back to its child. */
  isRevised: boolean;
  /** The worktree was due for removal, but has been kept. */
  isKept: boolean;
  /** Retention has deleted the handoff's content. */
  isExpired: boolean;
  /** Why the capture failed, what is missing from the patch, or why the worktree was kept. */
  notes: string[];
}

/** Returns whether the handoff may have changes to show. */
export function isReviewable({ state, worktreePath, changes, isExpired }: HandoffView): boolean {
  if (state === "pending") return worktreePath !== undefined || changes !== undefined;
  return state === "ready" || (!isExpired && Boolean(changes?.files));
}

/** Returns whether the handoff is hidden and can be brought back. */
export function isHiddenHandoff(state: HandoffStatus): boolean {
  return state === "discarded" || state === "superseded";
}

export function awaitsDecision({ state, isKept }: HandoffView): boolean {
  return state === "ready" || state === "attention" || (isKept && state !== "pending");
}

export interface ChangedFile {
  status: "added" | "modified" | "deleted" | "renamed";
  path: string;
  /** The former path of a renamed file. */
  from?: string;
  /** Git object ids of the two sides. A side that does not exist has none. */
  before?: string;
  after?: string;
  /** The file's new kind, if the kind has changed or is not a plain file. */
  kind?: "file" | "executable" | "link" | "submodule";
  /** Absent for a binary file. */
  lines?: { added: number; removed: number };
}

export function pathsOf({ path, from }: ChangedFile): string[] {
  return from === undefined ? [path] : [from, path];
}

/** Returns each path that several handoffs change, with those handoffs. */
export function overlapsOf<Handoff>(changes: Iterable<[Handoff, ChangedFile[]]>): Map<string, Handoff[]> {
  const touches = [...changes].flatMap(([handoff, files]) =>
    files.flatMap(pathsOf).map((path) => ({ path, handoff })),
  );
  const shared = [...Map.groupBy(touches, ({ path }) => path)].filter(([, each]) => each.length > 1);
  return new Map(shared.map(([path, each]) => [path, each.map(({ handoff }) => handoff)]));
}

export function isUnfinishedTrain({ state }: ApplyView): boolean {
  return state === "checking" || state === "paused";
}

export function isSetAside({ state }: ApplyStep): boolean {
  return state === "conflict" || state === "failed";
}

export interface CleanReport {
  removed: string[];
  kept: { path: string; reason: string }[];
  /** The number of handoffs that were deleted permanently because their retention period ended. */
  expired: number;
}
