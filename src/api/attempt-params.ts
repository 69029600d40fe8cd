import * as z from "zod";
import { child } from "./address-params.ts";
import { environment, processIdentity } from "./params.ts";

export const attempt = child.extend({ attempt: z.int() });

/** A temporary error of a child's provider. */
const refusal = z.object({
  /** It differs for each failed request, so that a host which hears of one twice counts it once. */
  id: z.string(),
  provider: z.string(),
  error: z.string(),
  retryAt: z.number().optional(),
  /** How many of the child's requests in a row have failed, and when the first did. */
  count: z.int(),
  since: z.number(),
  /** The provider's address has answered this child at least once, if only with an error. */
  hasAnswered: z.boolean(),
});
export type Refusal = z.infer<typeof refusal>;

/** What the launchers, standbys and bridges that a host has started may ask of it. */
export const attemptParams = {
  /** `pane` is the launcher's own, in Herdr. */
  "launcher.redeem": attempt.extend({
    ticket: z.string(),
    process: processIdentity,
    parentPid: z.int(),
    pane: z.string().optional(),
  }),
  /** For a pi that is no attempt: a spare, or a main. */
  "launcher.collect": z.object({ ticket: z.string(), process: processIdentity }),
  /** `seats` names the attempts that it hosts. */
  "warm.join": z.object({
    id: z.string(),
    role: z.enum(["pool", "spare"]),
    poolKey: z.string(),
    pid: z.int(),
    handles: z.array(z.string()),
  }),
  "warm.vacated": z.object({ id: z.string(), handle: z.string() }),
  "bridge.join": attempt.extend({
    secret: z.string(),
    env: environment,
    isEnvironmentBorrowed: z.boolean(),
    model: z.string().optional(),
    thinking: z.string().optional(),
  }),
  /** The doorbell: the report file has changed, or the running tool has. */
  "bridge.notify": z.object({ tool: z.string().optional(), writeError: z.string().optional() }),
  /** Answers once the child may send its next request to the model. */
  "bridge.proceed": z.object({
    usage: z.object({ tokens: z.number(), costUsd: z.number() }),
    refusal: refusal.optional(),
    /** The child repeats itself, and asks to be paused. */
    loop: z.object({ id: z.string(), message: z.string() }).optional(),
  }),
  /** The provider has refused the child's request or, with no `refusal`, has accepted a probe. */
  "bridge.responded": z.object({ refusal: refusal.optional() }),
  /** pi is exiting in good order, and the bridge did not ask it to. */
  "bridge.leaving": z.object({}),
};
