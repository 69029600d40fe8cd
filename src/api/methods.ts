import * as z from "zod";
import { limits } from "../base/limits.ts";
import { attempt, attemptParams } from "./attempt-params.ts";
import type { Assignment, Permit, ProcessSpec, Ticket } from "./bridge.ts";
import { connectionParams } from "./connection-params.ts";
import { handoffParams } from "./handoff-params.ts";
import type { ApplyView, ChangedFile, CleanReport, HandoffView } from "./handoffs.ts";
import { duties, type LeadView, roles } from "./leads.ts";
import type { Message } from "./notifications.ts";
import {
  callerPane,
  catchUp,
  child,
  environment,
  id,
  inputText,
  lead,
  parentContext,
  processIdentity,
  run,
  runOptions,
  scriptArgs,
  spendingLimits,
  steerParams,
  templateCall,
  timingRequest,
  type WorkflowSource,
  workflowSource,
} from "./params.ts";
import { answerers, type Question } from "./questions.ts";
import type {
  ChildDetail,
  HostInfo,
  MissionView,
  RunChange,
  RunDetail,
  RunView,
  SteerReceipt,
} from "./runs.ts";
import type { ScheduleView } from "./schedules.ts";
import { type TranscriptPage, transcriptRange } from "./transcript.ts";

/** The pi that starts a run: a lead, or a child. */
const delegator = z.object({
  is: z.union([z.object({ lead }), z.object({ parent: attempt })]),
  parentContext,
  mayUseGates: z.boolean(),
  /** The folder that the user told this pi to trust, if pi asked. */
  vouchedFor: z.string().optional(),
});
export type Delegator = z.infer<typeof delegator>;

/** The fields that describe the client that starts a run. */
const runCaller = z.object({
  id,
  env: environment,
  /** If pi has no saved decision, `ask` fails with `trust_needed`, and `unattended` continues without trust. */
  trust: z.enum(["ask", "unattended", "approve", "deny"]),
  options: runOptions,
  delegator: delegator.optional(),
  callerPane: callerPane.optional(),
});

const start = runCaller.extend({
  cwd: z.string(),
  args: scriptArgs,
  work: z.discriminatedUnion("type", [
    z.object({ type: z.literal("script"), source: workflowSource }),
    // `named` is a workflow or else a template. A `template` may also be given by its absolute path.
    z.object({ type: z.literal(["named", "template"]), name: z.string(), call: templateCall.optional() }),
    // For an agent, the request's `args` are additional params for the child.
    z.object({ type: z.literal("agent"), agent: z.string(), task: inputText }),
    z.object({ type: z.literal("spawnSub"), question: inputText, context: z.string().optional() }),
  ]),
});

/** A schedule's id, a prefix of the id, or the schedule's name. */
const schedule = z.string().min(1);

/** A lead's handle, or an id, title, duty or role that matches only that lead. */
const addressee = z.string().min(1);
const leadMessage = inputText.refine(
  (text) => text.length <= limits.childMessageCharacters,
  "is over the limit of 16 KiB; put the bulk in a file and name the file",
);

/** The params of each method that a client can call on the host. */
export const hostParams = {
  ...connectionParams,
  ...attemptParams,
  ...handoffParams,
  status: z.object({ limit: z.int().min(1) }),
  /** Subscribes to `changed` calls, for one run and its nested runs or for all recent runs. A snapshot comes first. */
  watch: z.object({ run: run.optional(), limit: z.int().min(1).optional() }),

  /** `trusted` overrides pi's saved decision about the project. */
  "library.list": z.object({ env: environment, cwd: z.string(), trusted: z.boolean().optional() }),
  "trust.save": z.object({ env: environment, trusted: z.boolean() }),

  "run.start": start,
  "run.retry": runCaller.extend({
    run,
    source: workflowSource.optional(),
    args: scriptArgs.optional(),
    /** Children that did not succeed start over instead of continuing. */
    fresh: z.boolean().optional(),
  }),
  "run.get": z.object({ run }),
  "run.stop": z.object({ run, key: z.string().optional() }),
  /** Ends the turn of one child, or of every running child, and leaves them paused. */
  "run.interrupt": z.object({ run, key: z.string().optional() }),
  /** Pauses one child, or every child of a run, before its next request. The script does not notice. */
  "run.pause": z.object({ run, key: z.string().optional() }),
  "run.resume": z.object({
    id,
    run,
    ...spendingLimits.shape,
    /** The user has agreed to what a `confirmation_needed` error said. */
    isConfirmed: z.boolean().optional(),
    /** With `false`, the child continues and the script is left as it is. */
    replay: z.boolean().optional(),
    key: z.string().optional(),
    message: inputText.optional(),
    env: environment,
    /** The user may spend past a budget, but a model may not. */
    isModel: z.boolean().optional(),
  }),
  /** Gives a new host the environment of a run that this client started. */
  "run.rejoin": z.object({ run, env: environment }),

  "missions.list": z.object({ id: z.string().min(1).optional(), limit: z.int().min(1) }),

  /** Here, `id` becomes the id of the schedule. */
  "schedule.add": start.extend({
    name: z.string().optional(),
    when: timingRequest,
    catchUp: catchUp.optional(),
  }),
  "schedule.list": z.object({}),
  "schedule.get": z.object({ schedule }),
  "schedule.pause": z.object({ schedule }),
  "schedule.resume": z.object({ schedule, env: environment }),
  "schedule.remove": z.object({ schedule }),
  /** Starts the schedule's work now, as a run with this id. */
  "schedule.run": z.object({ schedule, id, env: environment }),

  /** Registers this connection as a lead with a role. The `leads.*` calls on it then act as that lead. */
  "lead.join": z.object({
    lead,
    role: z.enum(roles),
    duty: z.enum(duties).optional(),
    process: processIdentity,
    callerPane: callerPane.optional(),
  }),
  "lead.resign": z.object({}),
  /** Confirms that the lead's session has saved these messages. */
  "lead.read": z.object({ ids: z.array(z.string()) }),
  "leads.list": z.object({}),
  /** Without `to`, the message goes to every other live lead. */
  "leads.send": z.object({ id, to: addressee.optional(), text: leadMessage }),
  /** Answers once the new main, which has this session id, has joined. */
  "leads.open": runCaller.pick({ env: true, trust: true, delegator: true, callerPane: true }).extend({
    session: z.uuid(),
    cwd: z.string(),
    request: leadMessage,
    duty: z.enum(duties).optional(),
  }),
  "leads.close": z.object({ lead: addressee }),
  "leads.terminal": z.object({ lead: addressee }),

  "questions.list": z.object({}),
  "question.answer": z.object({
    id: z.string().min(1),
    text: inputText,
    by: z.enum(answerers).exclude(["nobody"]),
    env: environment,
  }),

  "child.steer": child.extend({ id, ...steerParams.shape }),
  "child.get": child,
  "child.transcript": child.extend(transcriptRange.shape),
  /** Returns how to open a child's terminal. A headless child first moves to a terminal, at the end of its step. */
  "child.terminal": child,
  /** Returns how to open the tree of all tmux sessions. */
  "tree.terminal": z.object({}),

  /** Reports that the terminal of this process closed while its window stayed open. */
  "window.terminalClosed": z.object({ pid: z.int() }),
};

export interface AgentSummary {
  name: string;
  description: string;
  source: "packaged" | "user" | "project";
  file: string;
  aliases: string[];
  model?: string;
  /** Absent when the agent has pi's default tools. */
  tools?: string[];
  /** The reason why the agent cannot be launched. */
  problem?: string;
}

export interface Library {
  agents: AgentSummary[];
  workflows: (Required<Omit<WorkflowSource, "script">> & { description: string; isPackaged: boolean })[];
  templates: { name: string; path: string; description: string; argumentHint?: string; problem?: string }[];
  /** Agent files and folders that need fixing. */
  problems: { file: string; message: string }[];
}

export type TerminalAccess =
  | { type: "command"; file: string; args: string[] }
  | { type: "integrated"; pid: number }
  /** The caller's terminal has brought the pane to the front. The type is the name of that backend. */
  | { type: "herdr"; pane: string };

export interface Status {
  host: HostInfo | null;
  runs: RunView[];
  notices: string[];
}

interface HostResults {
  status: Status;
  watch: { runs: string[]; notices: string[]; hasOlder: boolean };
  "library.list": Library;
  "run.start": RunDetail;
  "run.retry": RunDetail;
  "run.get": RunDetail;
  /** The keys of the children that were running. */
  "run.interrupt": string[];
  "missions.list": MissionView[];
  "schedule.add": ScheduleView;
  "schedule.list": ScheduleView[];
  "schedule.get": ScheduleView & { script: string };
  "schedule.pause": ScheduleView;
  "schedule.resume": ScheduleView;
  "schedule.remove": ScheduleView;
  "schedule.run": RunDetail;
  "leads.list": LeadView[];
  /** The leads that the message was sent to. */
  "leads.send": LeadView[];
  "leads.open": LeadView;
  "leads.close": LeadView;
  "leads.terminal": TerminalAccess;
  "questions.list": Question[];
  "question.answer": Question;
  "child.steer": SteerReceipt;
  "child.get": ChildDetail;
  "child.transcript": TranscriptPage;
  "child.terminal": TerminalAccess;
  "tree.terminal": TerminalAccess | null;
  "handoff.patch": HandoffView;
  "handoff.files": ChangedFile[];
  "handoff.size": number;
  "handoff.read": { base64: string };
  /** The number of comments that were sent. */
  "handoff.sendComments": number;
  "handoff.branch": { commit: string };
  "handoff.worktree": { path: string };
  /** The keys of the affected handoffs. */
  "handoffs.discard": string[];
  "handoffs.bringBack": string[];
  "handoffs.release": Omit<CleanReport, "expired">;
  "handoffs.clean": CleanReport;
  "apply.start": ApplyView;
  "apply.resume": ApplyView;
  "apply.last": ApplyView | null;
  "apply.undo": ApplyView;
  /** The result is `null` if the ticket was already used or revoked. */
  "launcher.redeem": ProcessSpec | null;
  "launcher.collect": ProcessSpec | null;
  /** The result is `false` if the process is no longer needed. */
  "warm.join": boolean;
  /** The result is `false` if the attempt is over. */
  "bridge.join": boolean;
  "bridge.proceed": Permit;
}

export type HostApi = {
  [Method in keyof typeof hostParams]: {
    params: z.infer<(typeof hostParams)[Method]>;
    result: Method extends keyof HostResults ? HostResults[Method] : undefined;
  };
};

export interface TerminalRequest {
  title: string;
  file: string;
  args: string[];
  env: Record<string, string>;
}

/** The methods that the host can call on a client. */
export type ClientApi = {
  /** When any lead or schedule changes, a watcher of all runs gets the whole list. */
  changed: {
    params: { runs: RunChange[]; applies: ApplyView[]; leads?: LeadView[]; schedules?: ScheduleView[] };
    result: undefined;
  };
  /** Delivers all of the lead's unread messages. */
  "lead.inbox": { params: { messages: (Message & { isFromUser: boolean })[] }; result: undefined };
  "terminal.open": { params: TerminalRequest; result: undefined };
  "warm.open": { params: { handle: string; ticket: Ticket }; result: undefined };
  "warm.evict": { params: { handle: string }; result: undefined };
  "bridge.assign": { params: Assignment; result: undefined };
};

export type StartRequest = HostApi["run.start"]["params"];
export type RetryRequest = HostApi["run.retry"]["params"];
export type ResumeRequest = HostApi["run.resume"]["params"];
