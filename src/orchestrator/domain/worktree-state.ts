import type { HandoffStatus, ReviewComment } from "../../api/handoffs.ts";
import type { Application, Capture, Entry, LeaseState, OutsideReview } from "../storage/schemas/entries.ts";
import type { ChildAddress, WorktreePlan } from "../storage/schemas/plans.ts";
import { nextPhase, type WorktreePhase } from "./worktree-phase.ts";

// This file reduces a child's journal entries to the state of its worktree and handoff.

export interface Worktree extends WorktreePlan {
  phase: WorktreePhase;
  /** The state that the folder was last created from or moved to. The reflog of its `HEAD` starts there. */
  start: Pick<Capture, "base" | "head"> &
    Partial<Pick<Capture, "doubt" | "stranded" | "stash" | "isBaseUnknown" | "isHeadForeign">>;
  /** The first revision after the worktree was last moved onto a newer checkout, or 0. */
  movedAt: number;
  keptBecause?: string;
  salvaged?: string;

  /** The other children that have worked in the worktree, by `leaseKey`. */
  leases: Map<string, { holder: ChildAddress; state: LeaseState }>;
  /** This is absent while the worktree's own child is the last one that succeeded in it. */
  lastHolderToSucceed?: string;
  /** The child that last changed the files. It receives the user's review comments. */
  author?: ChildAddress;

  captures: Capture[];
  captureFailure?: string;
  /** The verdicts of children that read the patch but did not work in the worktree. */
  reviews: (OutsideReview & { endedAt: number })[];
  applications: (Application & { at: number })[];
  /** The commits that were made from the handoff for the user's branches. */
  branches: { name: string; commit: string; base: string }[];
  discarded?: { revision: number; isSuperseded: boolean };
  /** The retention period starts at this time. */
  changedAt: number;
  isExpired: boolean;

  /** The review comments that have not been sent yet, by id. */
  comments: Map<string, ReviewComment>;
  /** The texts of the comments that have been sent, by id. */
  sentComments: Map<string, string | undefined>;
  /** The tree of the handoff when it was last sent back to its child. */
  sentBackAt?: string;
}

type WorktreeEntry = Extract<Entry, { type: `${"worktree" | "handoff" | "review"}.${string}` }>;

export function newWorktree(plan: WorktreePlan, at: number): Worktree {
  return {
    ...plan,
    phase: { state: "absent" },
    start: { base: plan.base, head: plan.seed?.head ?? plan.base, isHeadForeign: plan.seed?.isHeadForeign },
    movedAt: 0,
    isExpired: false,
    branches: [],
    leases: new Map(),
    captures: [],
    reviews: [],
    applications: [],
    comments: new Map(),
    sentComments: new Map(),
    changedAt: at,
  };
}

/** Applies one entry in place. Returns whether the worktree may now be due for removal. */
export function reduceWorktree(worktree: Worktree, entry: WorktreeEntry, at: number): boolean {
  worktree.changedAt = at;

  switch (entry.type) {
    case "worktree.changed":
      if (entry.presence === "partial") worktree.start = worktree.captures.at(-1) ?? worktree.start;
      worktree.phase = nextPhase(worktree.phase, entry, at);
      worktree.keptBecause = undefined;
      return entry.presence === "partial";
    case "worktree.leased":
      worktree.leases.set(leaseKey(entry.holder), entry);
      if (entry.state === "succeeded") worktree.lastHolderToSucceed = leaseKey(entry.holder);
      return false;
    case "worktree.moving":
      worktree.phase = nextPhase(worktree.phase, entry, at);
      return false;
    case "worktree.salvaged":
      worktree.salvaged = entry.names;
      return false;
    case "worktree.kept":
      worktree.keptBecause = entry.reason;
      return false;

    case "handoff.captured":
      if (entry.by && entry.capture && entry.capture.tree !== latestTree(worktree))
        worktree.author = entry.by;
      if (entry.capture) worktree.captures.push(entry.capture);
      if (worktree.phase.state === "moving") finishMove(worktree, worktree.phase.onto);
      worktree.phase = nextPhase(worktree.phase, entry, at);
      worktree.captureFailure = undefined;
      worktree.keptBecause = undefined;
      return false;
    case "handoff.reviewed":
      worktree.reviews.push({ ...entry, endedAt: at });
      return false;
    case "handoff.failed":
      worktree.captureFailure = entry.reason;
      return false;
    case "handoff.applied":
      worktree.applications.push({ apply: entry.apply, revision: entry.revision, files: entry.files, at });
      worktree.keptBecause = undefined;
      return true;
    case "handoff.unapplied":
      worktree.applications = worktree.applications.filter(({ apply }) => apply !== entry.apply);
      worktree.keptBecause = undefined;
      return false;
    case "handoff.branched":
      worktree.branches.push(entry);
      return false;
    case "handoff.discarded":
      worktree.discarded = { revision: worktree.captures.length, isSuperseded: entry.isSuperseded ?? false };
      worktree.keptBecause = undefined;
      return true;
    case "handoff.broughtBack":
      worktree.discarded = undefined;
      worktree.keptBecause = undefined;
      return false;
    case "handoff.expired":
      worktree.isExpired = true;
      return false;

    case "review.commented":
      if (entry.comment.text.trim()) worktree.comments.set(entry.comment.id, entry.comment);
      else worktree.comments.delete(entry.comment.id);
      return false;
    case "review.sent":
      for (const id of entry.ids) {
        worktree.sentComments.set(id, worktree.comments.get(id)?.text);
        worktree.comments.delete(id);
      }
      worktree.sentBackAt = entry.tree;
      return false;
  }
}

function finishMove(worktree: Worktree, base: string): void {
  worktree.base = base;
  worktree.start = { base, head: base };
  worktree.movedAt = worktree.captures.length;
  worktree.applications = [];
  worktree.sentBackAt = worktree.captures.at(-1)?.tree;
}

/** Returns whether the worktree has been sent back to move onto a newer checkout since this revision. */
export function hasMovedSince({ phase, movedAt }: Worktree, revision: number): boolean {
  return revision < movedAt || (phase.state !== "ready" && phase.onto !== undefined);
}

/**
 * Returns whether the worktree must have a detached `HEAD`, because its history may hold the user's uncommitted files.
 * On a branch, `git push --all` would publish those files.
 */
export function isDetached({ isSnapshot, movedAt, phase }: Worktree): boolean {
  return isSnapshot || movedAt > 0 || phase.state === "moving";
}

/** Returns the commit that the latest patch applies to. */
export function currentBase({ captures, base }: Worktree): string {
  return captures.at(-1)?.base ?? base;
}

export function latestTree({ captures, seed }: Worktree): string | undefined {
  return (captures.at(-1) ?? seed)?.tree;
}

export function leaseKey({ run, key }: ChildAddress): string {
  return `${run}/${key}`;
}

/** Returns whether the worktree's own child, or a child that leases the worktree, has not settled yet. */
export function isRunning({ phase }: { phase: { state: string } }, { leases }: Worktree): boolean {
  return phase.state !== "settled" || [...leases.values()].some(({ state }) => state === "working");
}

/** Returns the capture that was the latest when a child in the worktree last settled. */
export function captureLeftBy(
  { revision }: { revision: number },
  { captures }: Worktree,
): Capture | undefined {
  return captures[revision - 1];
}

/** Returns the submodules and nested repositories whose work a patch cannot carry. */
export function uncarriedOf({ nested, submodules }: Capture): string[] {
  return [...new Set([...nested, ...submodules])];
}

/** Returns whether the handoff needs no more decisions from the user. */
export function isDecided(owner: { phase: { state: string } }, worktree: Worktree): boolean {
  return ["empty", "applied", "discarded", "superseded"].includes(handoffStatus(owner, worktree));
}

export function handoffStatus(owner: { phase: { state: string } }, worktree: Worktree): HandoffStatus {
  const { captures, applications, discarded } = worktree;
  const capture = captures.at(-1);

  if (isRunning(owner, worktree)) return "pending";
  if (discarded?.revision === captures.length) return discarded.isSuperseded ? "superseded" : "discarded";
  if (worktree.captureFailure || capture?.doubt) return "attention";
  if (!capture) return "empty";

  // An empty revision is still ready if an earlier one was applied, because applying it reverts those changes.
  const whole = applications.findLast(({ files }) => !files);
  if (whole && captures[whole.revision - 1]?.tree === capture.tree) return "applied";
  if (capture.changes.files > 0 || applications.length > 0) return "ready";
  return uncarriedOf(capture).length > 0 ? "attention" : "empty";
}
