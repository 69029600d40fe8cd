import * as z from "zod";
import type { ErrorCode } from "../base/errors.ts";
import { isTooDeep } from "../base/json.ts";
import { limits } from "../base/limits.ts";
import { thinkingLevels } from "./thinking.ts";

/** A run's id, or an unambiguous prefix of it. */
export const run = z.string().min(1);
export const child = z.object({ run, key: z.string() });

/** The client chooses the id of what it starts, so a request that is repeated on a new host takes effect only once. */
export const id = z.string().regex(/^[0-9a-f]{12}$/);

export const backendNames = ["tmux", "terminal", "herdr", "headless"] as const;
export type BackendName = (typeof backendNames)[number];

export const backendChoice = z.enum(["auto", ...backendNames]);

export const childKey = z
  .string()
  .regex(
    /^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$/,
    "must start with a letter or digit and hold at most 128 letters, digits, dots, dashes and underscores",
  );

function fitsInput(text: string): boolean {
  return Buffer.byteLength(text) <= limits.inputBytes;
}

const tooLarge = "is over the limit of 1 MiB; put the bulk in a file and name the file";

export const inputText = z
  .string()
  .refine((text) => text.trim() !== "", "is empty")
  .refine(fitsInput, tooLarge);

const json = z.json();

export const scriptArgs = z
  .custom((args) => !isTooDeep(args), `is over the limit of ${limits.jsonDepth} levels`)
  .pipe(z.record(z.string(), json, "must be a JSON object"))
  .refine((args) => fitsInput(JSON.stringify(args)), tooLarge);

/** A name that git resolves as a ref. Commit ids and expressions such as `HEAD~1` are not names. */
export const baseRef = z
  .string()
  .refine(
    (ref) => !/^$|^[-/.]|[\p{Cc} ~^:?*[\\]|\.\.|@\{|^@$|[/.]$|^[0-9a-f]{40}$|^[0-9a-f]{64}$/iu.test(ref),
    "must be HEAD or the name of a branch or tag, such as origin/main, not a commit id or an expression",
  );

const positive = z.int().min(1);

/** Accepts one name, names separated by commas, or a list. `false` means no names. */
export const nameList = z
  .union([z.string(), z.array(z.string()), z.null(), z.literal(false)], "must be a list of names")
  .transform((value) => [value || []].flat().flatMap((item) => item.split(",")))
  .transform((items) => items.map((item) => item.trim()).filter(Boolean));

export const jsonSchema = z
  .record(z.string(), json, "must be a JSON Schema object")
  .refine(
    (schema) => JSON.stringify(schema).length <= limits.schemaCharacters,
    "is over the limit of 64 KiB",
  );
export type JsonSchema = z.infer<typeof jsonSchema>;

function isSoftWithinHard({ soft = 0, hard }: { soft?: number; hard: number }): boolean {
  return soft <= hard;
}

export const toolBudget = z
  .strictObject({
    soft: positive.optional(),
    hard: z.int().min(0),
    block: z.union([z.literal("*"), z.array(z.string()).min(1)], 'must be "*" or a list of tools').optional(),
  })
  .refine(isSoftWithinHard, "soft must not be over hard");
export type ToolBudget = z.infer<typeof toolBudget>;

/** The highest thinking level for a child, and lists of model patterns. Its model must match every list. */
export const modelLimits = z.object({
  thinking: z.enum(thinkingLevels).optional(),
  models: z.array(z.array(z.string())),
});
export type ModelLimits = z.infer<typeof modelLimits>;

const allowance = z
  .strictObject({ soft: z.number().positive().optional(), hard: z.number().positive() })
  .refine(isSoftWithinHard, "soft must not be over hard");

export const usageBudget = z
  .strictObject({ tokens: allowance.optional(), costUsd: allowance.optional() })
  .refine(({ tokens, costUsd }) => tokens ?? costUsd, "must limit tokens or costUsd");

export const shellCommand = z
  .string()
  .refine((text) => text.trim() !== "" && !text.includes("\0"), "must be a shell command")
  .max(limits.commandCharacters, "is over the limit of 16 KiB; put it in a file and run that");

export const gate = z.preprocess(
  (value) => (typeof value === "string" ? { command: value } : value),
  z
    .strictObject({
      command: shellCommand,
      output: z.literal("json").optional(),
      schema: jsonSchema.optional(),
      timeoutMs: positive.optional(),
    })
    .refine(({ schema, output }) => !schema || output, 'a schema needs output: "json"'),
);
export type Gate = z.infer<typeof gate>;

export const outputPath = z
  .string()
  .refine(
    (path) => !/^\s*$|\p{Cc}|(^|\/)(\.\.(\/|$)|\.?$)/u.test(path),
    'must be the path of a file, without ".."',
  );

export const outputMode = z.enum(["inline", "file-only"]);

const shortText = z.string().min(1).max(256);

/** This is only displayed, and grants no permission. */
export const laneMetadata = z.strictObject({
  version: z.literal(1),
  key: childKey,
  mode: z.enum(["mutation", "review", "scout", "gate"]).optional(),
  sourceRef: shortText.optional(),
  claims: z.array(shortText).max(20).optional(),
  outputPaths: z.array(shortText).max(10).optional(),
});
export type LaneMetadata = z.infer<typeof laneMetadata>;

/** The options that a run can set as defaults for its children. */
export const childDefaults = z.strictObject({
  model: z.string().min(1).optional(),
  context: z.enum(["fresh", "fork", "profile"], 'must be "fresh" or "fork"').optional(),
  backend: backendChoice.optional(),
  worktree: z.boolean().optional(),
  baseRef: baseRef.optional(),
  snapshot: z.boolean().optional(),
  skill: nameList.optional(),
  toolBudget: toolBudget.optional(),
  toolTimeoutMs: positive.optional(),
  outputSchema: z.union([jsonSchema, z.literal(false)], "must be a JSON Schema object").optional(),
  outputMode: outputMode.optional(),
  gate: gate.optional(),
  interactive: z.boolean().optional(),
});
export type ChildDefaults = z.infer<typeof childDefaults>;

const receiptAddress = z.strictObject({
  workflowRunId: z.string().min(1),
  key: childKey,
  latest: z.literal(true),
});

export const childParams = childDefaults.extend({
  agent: z.string("must name an agent, such as worker").min(1).optional(),
  resume: z.union([z.string().min(1), receiptAddress], "must be the runId of a child").optional(),
  task: z.string("must be the text of the child's task").pipe(inputText),
  label: z.string().optional(),
  cwd: z.string().min(1).optional(),
  thinking: z.enum(thinkingLevels).optional(),
  reads: nameList.optional(),
  timeoutMs: positive.optional(),
  output: z.union([z.boolean(), outputPath], "must be the path of a file, or false").optional(),
  /** `false` means no gate, even if the run or the continued child has one. */
  gate: z
    .union([gate, z.literal(false)], "must be a command, { command, timeoutMs, output, schema } or false")
    .optional(),
  lane: laneMetadata.optional(),
});
export type ChildParams = z.infer<typeof childParams>;

export const steerMode = z.enum(["steer", "follow_up", "auto"]);
export type SteerMode = z.infer<typeof steerMode>;

export const steerParams = z.object({
  message: inputText,
  mode: steerMode.optional(),
  ackTimeoutMs: positive.max(limits.timerMs).optional(),
});
export type SteerParams = z.infer<typeof steerParams>;

export const concurrency = z.int().min(1).max(limits.maxChildren);
export const maxChildren = z.int().min(1).max(limits.maxChildren);

/** What a run may spend before it pauses. 0 means no limit. */
export const spendingLimits = z.object({
  maxCostUsd: z.number().min(0).optional(),
  maxTokens: z.int().min(0).optional(),
});
export type SpendingLimits = z.infer<typeof spendingLimits>;

export const runOptions = z.strictObject({
  ...spendingLimits.shape,
  /** Nothing in the run may wait for the user. */
  unattended: z.boolean().optional(),
  defaults: childDefaults.optional(),
  concurrency: concurrency.optional(),
  maxChildren: maxChildren.optional(),
  timeoutMs: positive.optional(),
  usageBudget: usageBudget.optional(),
  /** The title of a new mission, or `false` for no mission. The default is a new mission named after the run. */
  mission: z.union([z.literal(false), z.strictObject({ title: shortText })]).optional(),
  /** The id, or a prefix of the id, of a mission to join. */
  missionId: z.string().min(1).optional(),
});
export type RunOptions = z.infer<typeof runOptions>;

export const workflowSource = z.object({ name: z.string(), script: inputText, path: z.string().optional() });
export type WorkflowSource = z.infer<typeof workflowSource>;

/** The input of a prompt template. A script receives the words as `args.task`. */
export const templateCall = z.object({
  words: z.array(z.string()),
  agent: z.string().optional(),
  context: z.enum(["fresh", "fork"]).optional(),
});
export type TemplateCall = z.infer<typeof templateCall>;

/** A pi that the user talks to. Its id is the id of its session. */
export const lead = z.object({ id: z.string(), title: z.string(), sessionFile: z.string().optional() });
export type Lead = z.infer<typeof lead>;

/** The place where a process runs in the caller's terminal. */
export const callerPane = z.object({ socket: z.string(), workspace: z.string(), pane: z.string() });
export type CallerPane = z.infer<typeof callerPane>;

/** When a schedule fires, as the user wrote it. `zone` is the user's time zone unless they named another. */
export const timingRequest = z.object({
  at: shortText.optional(),
  every: shortText.optional(),
  cron: shortText.optional(),
  zone: shortText,
});
export type TimingRequest = z.infer<typeof timingRequest>;

export const catchUp = z.enum(["latest", "none"], 'must be "latest" or "none"');

/** What the children of a run inherit from the pi that started the run. */
export const parentContext = z.object({
  model: z.string().optional(),
  /** A fork starts from this session file, up to the entry `leaf`. */
  conversation: z.object({ file: z.string(), leaf: z.string(), cwd: z.string() }).optional(),
});
export type ParentContext = z.infer<typeof parentContext>;

export const problem = z.object({
  code: z.custom<ErrorCode>((code) => typeof code === "string"),
  message: z.string(),
});

export const environment = z.record(z.string(), z.string());

export const processIdentity = z.object({ pid: z.int(), startedAt: z.string(), boot: z.string() });
