import * as z from "zod";
import { child, id, run } from "./address-params.ts";
import { objectId, reviewComment } from "./handoff-schemas.ts";
import { environment, shellCommand } from "./params.ts";

/** Without a `revision`, it is the latest. `env` is for git. */
const handoffRevision = child.extend({ revision: z.int().min(1).optional(), env: environment.optional() });
const children = z.object({ run, keys: z.array(z.string()) });

/** What a client may ask of the host about handoffs and applies. */
const fileVersion = child.extend({ object: objectId, path: z.string() });

export const handoffParams = {
  /** It captures the worktree again first. The view is of the named revision. */
  "handoff.patch": handoffRevision,
  "handoff.files": handoffRevision.extend({
    /** `lastReview` is the handoff as it was when it was last sent back to its child. */
    against: z.union([z.enum(["base", "lastReview"]), child]),
    /** Takes in edits made to the worktree since the child ended. */
    isFresh: z.boolean(),
  }),
  "handoff.size": fileVersion,
  "handoff.read": fileVersion,
  "handoff.comment": child.extend({ comment: reviewComment }),
  "handoff.sendComments": child.extend({ env: environment }),
  "handoff.sendConflict": child.extend({ env: environment }),
  "handoff.branch": handoffRevision.extend({ name: z.string().min(1), keepCommits: z.boolean().optional() }),
  /** Makes the worktree again if it has been removed. */
  "handoff.worktree": child.extend({ env: environment }),

  // With no keys, these mean all of the run's handoffs that they can apply to.
  "handoffs.discard": children,
  "handoffs.bringBack": children,
  /** Waits for the removal that follows an apply or a discard, and says how it went. */
  "handoffs.release": z.object({ handoffs: z.array(child) }),
  "handoffs.clean": z.object({ env: environment }),

  /** Answers when it is over, and sends `changed` calls until then. */
  "apply.start": z.object({
    id,
    /** With no key, all of that run's handoffs that wait. */
    handoffs: z.array(
      handoffRevision.partial({ key: true }).extend({ files: z.array(z.string()).min(1).optional() }),
    ),
    markers: z.boolean(),
    check: shellCommand.optional(),
    /** Where the check runs, as a folder of the checkout. */
    cwd: z.string(),
    env: environment,
  }),
  "apply.cancel": z.object({ id }),
  /** Continues a train that waits for the user, and answers when it is over. */
  "apply.resume": z.object({ id, env: environment }),
  /** The one that an undo would take back. */
  "apply.last": z.object({}),
  "apply.undo": z.object({
    id,
    force: z.boolean().optional(),
    skip: z.boolean().optional(),
    env: environment.optional(),
  }),
};
