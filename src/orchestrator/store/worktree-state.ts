import type { HandoffStatus, ReviewComment } from "../../protocol/handoffs.ts";
import type {
  Application,
  Capture,
  Entry,
  Furnishing,
  OutsideReview,
  Visit,
  WorktreePresence,
} from "./entries.ts";
import type { ChildAddress, WorktreePlan } from "./plans.ts";

// What a child's entries about its worktree and handoff add up to.

export interface Worktree extends WorktreePlan {
  presence: WorktreePresence;
  readyAt?: number;
  furnishing?: Furnishing;
  /** A digest of the set-up settings that have succeeded in it. */
  setup?: string;
  /** The commit that it is yet to be merged onto. */
  onto?: string;
  hasMoved: boolean;
  keptBecause?: string;
  salvaged?: string;

  /** The other children that have worked in it, by `guestName`. */
  guests: Map<string, { guest: ChildAddress; visit: Visit }>;
  /** Absent while its own child is the last to have succeeded in it. */
  lastGuestToSucceed?: string;
  /** The child that last changed it, and so hears what a person has to say of it. */
  author?: ChildAddress;

  captures: Capture[];
  captureFailure?: string;
  /** The verdicts of children that read its patch and did not work in it. */
  reviews: (OutsideReview & { endedAt: number })[];
  applications: (Application & { at: number })[];
  /** The revision that was discarded. */
  discarded?: number;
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
  const untouched = { presence: "absent", hasMoved: false, isExpired: false } as const;
  return {
    ...plan,
    ...untouched,
    guests: new Map(),
    captures: [],
    reviews: [],
    applications: [],
    comments: new Map(),
    changedAt: at,
  };
}

/** Applies one entry in place. Returns whether the worktree may now be due for removal. */
export function foldWorktree(worktree: Worktree, entry: WorktreeEntry, at: number): boolean {
  worktree.changedAt = at;

  switch (entry.type) {
    case "worktree.changed":
      worktree.presence = entry.presence;
      worktree.furnishing = entry.furnishing;
      worktree.setup = entry.setup;
      worktree.readyAt = entry.presence === "ready" ? at : undefined;
      worktree.keptBecause = undefined;
      return entry.presence === "partial";
    case "worktree.visited":
      worktree.guests.set(guestName(entry.guest), entry);
      if (entry.visit === "succeeded") worktree.lastGuestToSucceed = guestName(entry.guest);
      return false;
    case "worktree.moving":
      worktree.onto = entry.onto;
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
      if (worktree.onto) {
        const sentBackAt = worktree.captures.at(-1)?.tree;
        Object.assign(worktree, {
          base: worktree.onto,
          onto: undefined,
          furnishing: entry.furnishing,
          hasMoved: true,
          applications: [],
          sentBackAt,
        });
      }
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
    case "handoff.discarded":
      worktree.discarded = worktree.captures.length;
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

export function guestName({ run, key }: ChildAddress): string {
  return `${run}/${key}`;
}

/** Whether its own child, or any guest, has yet to settle. */
export function isAtWork({ phase }: { phase: { state: string } }, { guests }: Worktree): boolean {
  return phase.state !== "settled" || [...guests.values()].some(({ visit }) => visit === "working");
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
  return ["empty", "applied", "discarded"].includes(handoffStatus(owner, worktree));
}

export function handoffStatus(owner: { phase: { state: string } }, worktree: Worktree): HandoffStatus {
  const { captures, applications } = worktree;
  const capture = captures.at(-1);

  if (isAtWork(owner, worktree)) return "pending";
  if (worktree.discarded === captures.length) return "discarded";
  if (worktree.captureFailure) return "attention";
  if (!capture) return "empty";

  // A revision that takes back all of what was applied is something to apply too.
  const whole = applications.findLast(({ files }) => !files);
  if (whole && captures[whole.revision - 1]?.tree === capture.tree) return "applied";
  if (capture.changes.files > 0 || applications.length > 0) return "ready";
  return uncarriedOf(capture).length > 0 ? "attention" : "empty";
}
