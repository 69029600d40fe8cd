import type { HandoffStatus, ReviewComment } from "../../api/handoffs.ts";
import type { Application, Capture, Entry, LeaseState, OutsideReview } from "../storage/schemas/entries.ts";
import type { ChildAddress, WorktreePlan } from "../storage/schemas/plans.ts";
import { nextPhase, type WorktreePhase } from "./worktree-phase.ts";

// What a child's entries about its worktree and handoff add up to.

export interface Worktree extends WorktreePlan {
  phase: WorktreePhase;
  /** What its folder was last made from, or moved to. The history of its `HEAD` starts there. */
  start: Pick<Capture, "base" | "head"> &
    Partial<Pick<Capture, "doubt" | "stranded" | "stash" | "isBaseUnknown" | "isHeadForeign">>;
  /** The first revision after it was last moved onto a newer checkout, or 0. */
  movedAt: number;
  keptBecause?: string;
  salvaged?: string;

  /** The other children that have worked in it, by `guestName`. */
  leases: Map<string, { holder: ChildAddress; state: LeaseState }>;
  /** Absent while its own child is the last to have succeeded in it. */
  lastHolderToSucceed?: string;
  /** The child that last changed it, and so hears what a person has to say of it. */
  author?: ChildAddress;

  captures: Capture[];
  captureFailure?: string;
  /** The verdicts of children that read its patch and did not work in it. */
  reviews: (OutsideReview & { endedAt: number })[];
  applications: (Application & { at: number })[];
  /** The commits that have been made of it for the user's branches. */
  branches: { name: string; commit: string; base: string }[];
  discarded?: { revision: number; isSuperseded: boolean };
  /** Retention counts from here. */
  changedAt: number;
  isExpired: boolean;

  /** Unsent, by id. */
  comments: Map<string, ReviewComment>;
  /** The tree that it held when it was last sent back to its child. */
  sentBackAt?: string;
}

export type WorktreeEntry = Extract<Entry, { type: `${"worktree" | "handoff" | "review"}.${string}` }>;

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
      if (
        entry.by &&
        entry.capture &&
        entry.capture.tree !== (worktree.captures.at(-1) ?? worktree.seed)?.tree
      )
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
      for (const id of entry.ids) worktree.comments.delete(id);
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

/** Whether it has been sent back to be moved onto a newer checkout since this revision. */
export function hasMovedSince({ phase, movedAt }: Worktree, revision: number): boolean {
  return revision < movedAt || (phase.state !== "ready" && phase.onto !== undefined);
}

/**
 * A worktree whose history may hold the user's uncommitted files has a detached `HEAD`. On a branch, `git push --all`
 * would publish those files.
 */
export function isDetached({ isSnapshot, movedAt, phase }: Worktree): boolean {
  return isSnapshot || movedAt > 0 || phase.state === "moving";
}

/** The commit that its latest patch applies to. */
export function currentBase({ captures, base }: Worktree): string {
  return captures.at(-1)?.base ?? base;
}

export function leaseKey({ run, key }: ChildAddress): string {
  return `${run}/${key}`;
}

/** Whether its own child, or any guest, has yet to settle. */
export function isRunning({ phase }: { phase: { state: string } }, { leases }: Worktree): boolean {
  return phase.state !== "settled" || [...leases.values()].some(({ state }) => state === "working");
}

/** How it stood when a child that works in it last settled. */
export function captureLeftBy(
  { revision }: { revision: number },
  { captures }: Worktree,
): Capture | undefined {
  return captures[revision - 1];
}

/** The submodules and nested repositories whose work a patch cannot carry. */
export function uncarriedOf({ nested, submodules }: Capture): string[] {
  return [...new Set([...nested, ...submodules])];
}

/** Nothing of it waits for a person. */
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

  // A revision that takes back all of what was applied is something to apply too.
  const whole = applications.findLast(({ files }) => !files);
  if (whole && captures[whole.revision - 1]?.tree === capture.tree) return "applied";
  if (capture.changes.files > 0 || applications.length > 0) return "ready";
  return uncarriedOf(capture).length > 0 ? "attention" : "empty";
}
