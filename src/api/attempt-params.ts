import * as z from "zod";
import { child, environment, processIdentity } from "./params.ts";

export const attempt = child.extend({ attempt: z.int() });

/** A temporary error of a child's provider. */
const refusal = z.object({
  /** Each failed request has its own id, so a host that is told twice counts the failure once. */
  id: z.string(),
  provider: z.string(),
  error: z.string(),
  retryAt: z.number().optional(),
  /** How many of the child's requests in a row have failed, and when the first of them failed. */
  count: z.int(),
  since: z.number(),
  /** The provider's server has answered this child at least once, even if only with an error. */
  hasAnswered: z.boolean(),
});
export type Refusal = z.infer<typeof refusal>;

/** The methods for the launchers, warm processes and bridges that a host has started. */
export const attemptParams = {
  /** `pane` is set if the launcher runs in the caller's terminal. */
  "launcher.redeem": attempt.extend({
    ticket: z.string(),
    process: processIdentity,
    parentPid: z.int(),
    pane: z.string().optional(),
  }),
  /** Redeems the ticket of a spare or a main, which is not an attempt. */
  "launcher.collect": z.object({ ticket: z.string(), process: processIdentity }),
  /** `handles` names the attempts that run in the process. */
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
  /** Tells the host that the report file or the running tool has changed. */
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
  /** pi is exiting normally, and the bridge did not ask it to exit. */
  "bridge.leaving": z.object({}),
};
