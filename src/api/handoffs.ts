import type { ApplyStep, ApplyView, ReviewComment } from "./handoff-schemas.ts";

// How handoffs, and what is done with them, look from outside. `pi-lanes --json` prints these too.

export type { ApplyStep, ApplyView, ReviewComment };

export type HandoffStatus =
  "pending" | "ready" | "empty" | "applied" | "discarded" | "superseded" | "attention";

export interface HandoffView {
  state: HandoffStatus;
  /** The run that made it, under which it is listed. */
  run: string;
  /** A lane's handoff is named by the lane's key. */
  lane?: string;
  /** The checkout that it came from, and that it is applied to. */
  source: string;
  /** Absent while there is no worktree. */
  worktreePath?: string;
  branch?: string;
  /** The output of the set-up command, from when it starts until it has succeeded. */
  setupLogPath?: string;
  patchPath?: string;
  baseCommit: string;
  /** Counts the captures that found something new. */
  revision: number;
  changes?: { files: number; added: number; removed: number };
  /** Why it is applied only when it is named: it is unfinished, its gate failed, or a review blocked it. */
  objection?: string;
  /** It passed a review or a gate, and has changed since. */
  caution?: string;
  /** Those of its files that have been applied by themselves. */
  appliedFiles: string[];
  /** Comments that have yet to be sent. */
  comments: ReviewComment[];
  /** It has changed since it was last sent back to its child. */
  isRevised: boolean;
  /** Its worktree is due for removal, and has been kept. */
  isKept: boolean;
  /** Retention has removed its content. */
  isExpired: boolean;
  /** Why the capture failed, what the patch does not carry, or why the worktree was kept. */
  notes: string[];
}

/** Whether it may have changes to show. */
export function isReviewable({ state, worktreePath, changes, isExpired }: HandoffView): boolean {
  if (state === "pending") return worktreePath !== undefined || changes !== undefined;
  return state === "ready" || (!isExpired && Boolean(changes?.files));
}

/** It is hidden, and can be brought back. */
export function isPutAway(state: HandoffStatus): boolean {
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
  /** Its new kind, if that has changed or is not a plain file. */
  kind?: "file" | "executable" | "link" | "submodule";
  /** Absent for a binary file. */
  lines?: { added: number; removed: number };
}

export function pathsOf({ path, from }: ChangedFile): string[] {
  return from === undefined ? [path] : [from, path];
}

/** For each path that more than one of the handoffs changes, which they are. */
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
  /** How many handoffs were dropped for good, their retention being over. */
  expired: number;
}
