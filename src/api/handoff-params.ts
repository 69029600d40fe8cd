import * as z from "zod";
import { objectId, reviewComment } from "./handoff-schemas.ts";
import { child, environment, id, run, shellCommand } from "./params.ts";

/** The default `revision` is the latest. `env` is passed to git. */
const handoffRevision = child.extend({ revision: z.int().min(1).optional(), env: environment.optional() });
const children = z.object({ run, keys: z.array(z.string()) });

const fileVersion = child.extend({ object: objectId, path: z.string() });

export const handoffParams = {
  /** Captures the worktree again, and returns the view of the requested revision. */
  "handoff.patch": handoffRevision,
  "handoff.files": handoffRevision.extend({
    /** `lastReview` is the handoff as it was when it was last sent back to its child. */
    against: z.union([z.enum(["base", "lastReview"]), child]),
    /** Includes the edits that were made in the worktree after the child ended. */
    isFresh: z.boolean(),
  }),
  "handoff.size": fileVersion,
  "handoff.read": fileVersion,
  "handoff.comment": child.extend({ comment: reviewComment }),
  "handoff.sendComments": child.extend({ env: environment }),
  "handoff.sendConflict": child.extend({ env: environment }),
  "handoff.branch": handoffRevision.extend({ name: z.string().min(1), keepCommits: z.boolean().optional() }),
  /** Creates the worktree again if it has been removed. */
  "handoff.worktree": child.extend({ env: environment }),

  // Without keys, these two methods act on every handoff of the run that is in a suitable state.
  "handoffs.discard": children,
  "handoffs.bringBack": children,
  /** Waits for the removal of worktrees that follows an apply or a discard, and reports the result. */
  "handoffs.release": z.object({ handoffs: z.array(child) }),
  "handoffs.clean": z.object({ env: environment }),

  /** Answers when the apply has ended, and sends `changed` calls until then. */
  "apply.start": z.object({
    id,
    /** An item without a key stands for all waiting handoffs of its run. */
    handoffs: z.array(
      handoffRevision.partial({ key: true }).extend({ files: z.array(z.string()).min(1).optional() }),
    ),
    markers: z.boolean(),
    check: shellCommand.optional(),
    /** The folder of the checkout that corresponds to the one in which the check runs. */
    cwd: z.string(),
    env: environment,
  }),
  "apply.cancel": z.object({ id }),
  /** Continues a merge train that waits for the user, and answers when the train has ended. */
  "apply.resume": z.object({ id, env: environment }),
  /** Returns the apply that an undo would revert. */
  "apply.last": z.object({}),
  "apply.undo": z.object({
    id,
    force: z.boolean().optional(),
    skip: z.boolean().optional(),
    env: environment.optional(),
  }),
};
