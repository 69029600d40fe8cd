import * as z from "zod";
import type { Timing } from "../../../api/schedules.ts";
import { backend, callerPane, jsonObject, lead, processIdentity, runOptions, strings } from "./values.ts";

// The records that belong to no run. These are part of the journal's format: see `entries.ts`.

const timing: z.ZodType<Timing> = z.discriminatedUnion("type", [
  z.object({ type: z.literal("once"), at: z.number() }),
  z.object({ type: z.literal("every"), ms: z.number(), from: z.number() }),
  z.object({ type: z.literal("cron"), expression: z.string(), zone: z.string() }),
]);

/** Everything that is needed to start a run, except the environment. */
const scheduledRequest = z.object({
  source: z.object({ name: z.string(), script: z.string(), path: z.string().optional() }),
  isPackaged: z.boolean(),
  args: jsonObject,
  cwd: z.string(),
  options: runOptions,
  trust: z.enum(["unattended", "approve", "deny"]),
  delegator: z
    .object({
      is: z.object({ lead }),
      parentContext: z.object({ model: z.string().optional() }),
      mayUseGates: z.boolean(),
    })
    .optional(),
  pi: z.string(),
  agentDirectory: z.string(),
  /** The model that was the default when the schedule was added. */
  defaultModel: z.string().optional(),
  /** The names of the variables that the runs get. Their values are never stored. */
  environmentNames: strings.optional(),
});
export type ScheduledRequest = z.infer<typeof scheduledRequest>;

export const scheduleRecord = z.object({
  id: z.string(),
  name: z.string(),
  timing,
  catchUp: z.enum(["latest", "none"]),
  isPaused: z.boolean(),
  request: scheduledRequest,
  /** Every due time up to this time has been handled. */
  doneUntil: z.number(),
  /** This is saved before the run starts, so that the next host starts the same run or finds it already started. */
  firing: z.object({ at: z.number(), run: z.string() }).optional(),
  lastRun: z.string().optional(),
  last: z
    .object({
      at: z.number(),
      outcome: z.enum(["started", "skipped", "missed", "refused"]),
      error: z.string().optional(),
    })
    .optional(),
});
export type ScheduleRecord = z.infer<typeof scheduleRecord>;

/** A session that has taken a role. The lead is present only while its session is connected. */
export const leadRecord = lead.extend({
  role: z.enum(["main", "member"]),
  duty: z.enum(["coordinator", "integrator", "standing"]).optional(),
  since: z.number(),
  seenAt: z.number(),
  /** The latest pi process that had the session open. */
  process: processIdentity.optional(),
  callerPane: callerPane.optional(),
  /** The main that opened this lead, and the backend that it used. */
  opened: z.object({ by: z.string(), backend }).optional(),
  /** The messages that the lead has not read yet. */
  inbox: z.array(z.object({ id: z.string(), text: z.string(), isFromUser: z.boolean() })),
});
export type LeadRecord = z.infer<typeof leadRecord>;

/** A run or an apply whose folder must still be removed. The pattern keeps a damaged id from naming another folder. */
export const pendingDeletionRecord = z.object({ id: z.string().regex(/^[\w-]+$/) });
