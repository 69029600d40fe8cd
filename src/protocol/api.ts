import * as z from "zod";
import type { Assignment, LaunchOrder } from "./bridge.ts";
import {
  environment,
  inputText,
  processIdentity,
  runOptions,
  scriptArgs,
  type WorkflowSource,
  workflowSource,
} from "./params.ts";
import type { ChangedFile, HandoffView, HostInfo, RunChange, RunDetail, RunView } from "./runs.ts";

/** A run's id, or enough of its start to be unambiguous. */
const run = z.string().min(1);
const child = z.object({ run, key: z.string() });
const attempt = child.extend({ attempt: z.int() });

/** Who starts a run. The client chooses the id, so that asking twice across a change of host starts one. */
const starter = z.object({
  id: z.string().regex(/^[0-9a-f]{12}$/),
  env: environment,
  /** `ask` fails with `trust_needed` where pi has no decision; `unattended` goes on without trust. */
  trust: z.enum(["ask", "unattended", "approve", "deny"]),
  options: runOptions,
});

/** What a client may ask of the host. */
export const hostParams = {
  hello: z.object({
    protocol: z.int(),
    version: z.string(),
    role: z.enum(["command", "window", "launcher", "bridge"]),
  }),
  status: z.object({ limit: z.int().min(1) }),
  /** Asks for `changed` calls: first a snapshot, of one run or of the recent ones, and then what changes. */
  watch: z.object({ run: run.optional(), limit: z.int().min(1).optional() }),

  "library.list": z.object({ env: environment }),
  "trust.save": z.object({ env: environment, trusted: z.boolean() }),

  "run.start": starter.extend({
    cwd: z.string(),
    args: scriptArgs,
    work: z.discriminatedUnion("type", [
      z.object({ type: z.literal("script"), source: workflowSource }),
      z.object({ type: z.literal("named"), name: z.string() }),
      z.object({ type: z.literal("agent"), agent: z.string(), task: inputText }),
    ]),
  }),
  "run.retry": starter.extend({ run, source: workflowSource.optional(), args: scriptArgs.optional() }),
  "run.get": z.object({ run }),
  "run.stop": z.object({ run, key: z.string().optional() }),
  "run.resume": z.object({
    run,
    key: z.string().optional(),
    message: inputText.optional(),
    env: environment,
  }),
  /** Gives a new host the environment of a run that this client started. */
  "run.rejoin": z.object({ run, env: environment }),

  "child.terminal": child,
  "handoff.patch": child,
  "handoff.files": child,
  "handoff.read": child.extend({ object: z.string().regex(/^[0-9a-f]{40,64}$/) }),

  /** A window saw the terminal of this process close, and was not closing itself. */
  "window.terminalClosed": z.object({ pid: z.int() }),

  "launcher.redeem": attempt.extend({ ticket: z.string(), process: processIdentity, parentPid: z.int() }),
  "bridge.join": attempt.extend({
    secret: z.string(),
    env: environment,
    isEnvironmentBorrowed: z.boolean(),
    model: z.string().optional(),
    thinking: z.string().optional(),
  }),
  /** The doorbell: the report file has changed, or the tool at work has. */
  "bridge.ring": z.object({ tool: z.string().optional() }),
  /** pi is exiting in good order, and the bridge did not ask it to. */
  "bridge.leaving": z.object({}),
};

export interface AgentSummary {
  name: string;
  description: string;
  source: "packaged" | "user" | "project";
  /** Absent when the agent has pi's default tools. */
  tools?: string[];
  /** Why it cannot be launched. */
  problem?: string;
}

export interface Library {
  agents: AgentSummary[];
  workflows: (Required<Omit<WorkflowSource, "script">> & { description: string })[];
}

export type TerminalAccess =
  { type: "command"; file: string; args: string[] } | { type: "integrated"; pid: number };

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
  "child.terminal": TerminalAccess;
  "handoff.patch": HandoffView;
  "handoff.files": ChangedFile[];
  "handoff.read": { base64: string };
  /** `null` for a ticket that is spent or revoked. */
  "launcher.redeem": LaunchOrder | null;
  /** `false` for an attempt that is over. */
  "bridge.join": boolean;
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

/** What the host may ask of a client. */
export type ClientApi = {
  changed: { params: { runs: RunChange[] }; result: undefined };
  "terminal.open": { params: TerminalRequest; result: undefined };
  "bridge.assign": { params: Assignment; result: undefined };
};

export type StartRequest = HostApi["run.start"]["params"];
export type RetryRequest = HostApi["run.retry"]["params"];
