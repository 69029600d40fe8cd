import * as z from "zod";
import { duties, roles } from "../../../api/leads.ts";
import { backendNames, callerPane, catchUp, lead, processIdentity, runOptions } from "../../../api/params.ts";
import type { Timing } from "../../../api/schedules.ts";
import { json } from "./plans.ts";

// What the shelves hold. These are part of the journal's format: see `entries.ts`.

const timing: z.ZodType<Timing> = z.discriminatedUnion("type", [
  z.object({ type: z.literal("once"), at: z.number() }),
  z.object({ type: z.literal("every"), ms: z.number(), from: z.number() }),
  z.object({ type: z.literal("cron"), expression: z.string(), zone: z.string() }),
]);

/** All that it takes to start a run, but for the environment. */
const scheduledRequest = z.object({
  source: z.object({ name: z.string(), script: z.string(), path: z.string().optional() }),
  isPackaged: z.boolean(),
  args: z.record(z.string(), json),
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
  /** The names of the variables that its runs get. Their values are never stored. */
  environmentNames: z.array(z.string()).optional(),
});
export type ScheduledRequest = z.infer<typeof scheduledRequest>;

export const scheduleRecord = z.object({
  id: z.string(),
  name: z.string(),
  timing,
  catchUp,
  isPaused: z.boolean(),
  order: scheduledRequest,
  /** Every time up to this one has been dealt with. */
  doneUntil: z.number(),
  /** Written before the run is started, so that the next host starts that same run or finds it started. */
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

/** A claim. Only a connection from its session makes it a lead that is there. */
export const leadRecord = lead.extend({
  role: z.enum(roles),
  duty: z.enum(duties).optional(),
  since: z.number(),
  seenAt: z.number(),
  /** Its latest pi. */
  process: processIdentity.optional(),
  callerPane: callerPane.optional(),
  /** By which main, and where. */
  opened: z.object({ by: z.string(), backend: z.enum(backendNames) }).optional(),
  /** What it has yet to read. */
  inbox: z.array(z.object({ id: z.string(), text: z.string(), isFromUser: z.boolean() })),
});
export type LeadRecord = z.infer<typeof leadRecord>;

/** A run that the journal has forgotten, and whose folder may be removed. */
export const pendingDeletionRecord = z.object({ id: z.string().regex(/^[\w-]+$/) });
