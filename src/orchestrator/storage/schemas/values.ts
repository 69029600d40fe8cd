import * as z from "zod";
import type { ErrorCode } from "../../../base/errors.ts";
import type { Json } from "../../../base/json.ts";

// The stored forms of values that the API also has. Like all schemas in this folder, these check only the shape. They
// are separate from the validators in `api/`, so that a stricter limit on input never makes an old journal unreadable.

export const json = z.custom<Json>();
export const jsonObject = z.record(z.string(), json);
export const strings = z.array(z.string());

export const backend = z.enum(["tmux", "terminal", "herdr", "headless"]);
export const outputMode = z.enum(["inline", "file-only"]);
export const partialReason = z.enum(["timeout", "budget_exhausted"]);
/** `pauseCauses` in `api/runs.ts` explains each cause. */
export const pauseCause = z.enum([
  "escaped",
  "prompt",
  "silent",
  "backend",
  "environment",
  "stale",
  "gate",
  "question",
  "nested",
  "interrupted",
  "pane",
  "user",
  "limit",
  "loop",
  "branch",
  "provider",
  "outage",
]);

/** Any code is accepted, because an older version may have stored a code that no longer exists. */
export const problem = z.object({
  code: z.custom<ErrorCode>((code) => typeof code === "string"),
  message: z.string(),
});

export const processIdentity = z.object({ pid: z.int(), startedAt: z.string(), boot: z.string() });
export const lead = z.object({ id: z.string(), title: z.string(), sessionFile: z.string().optional() });
export const callerPane = z.object({ socket: z.string(), workspace: z.string(), pane: z.string() });

export const spendingLimits = z.object({
  maxCostUsd: z.number().optional(),
  maxTokens: z.number().optional(),
});

const allowance = z.object({ soft: z.number().optional(), hard: z.number() });
export const usageBudget = z.object({ tokens: allowance.optional(), costUsd: allowance.optional() });

/** `block` names the tools that are refused after `hard` calls. `"*"` means all tools. */
export const toolBudget = allowance.extend({ block: z.union([z.literal("*"), strings]).optional() });

export const modelLimits = z.object({
  thinking: z.enum(["off", "minimal", "low", "medium", "high", "xhigh", "max"]).optional(),
  /** Each setting that limits models adds one list of patterns. A model must match a pattern in every list. */
  models: z.array(strings),
});

export const gate = z.object({
  command: z.string(),
  output: z.literal("json").optional(),
  schema: jsonObject.optional(),
  timeoutMs: z.int().optional(),
});

export const laneMetadata = z.object({
  version: z.literal(1),
  key: z.string(),
  mode: z.enum(["mutation", "review", "scout", "gate"]).optional(),
  sourceRef: z.string().optional(),
  claims: strings.optional(),
  outputPaths: strings.optional(),
});

export const childDefaults = z.object({
  model: z.string().optional(),
  context: z.enum(["fresh", "fork", "profile"]).optional(),
  backend: z.enum(["auto", ...backend.options]).optional(),
  worktree: z.boolean().optional(),
  baseRef: z.string().optional(),
  snapshot: z.boolean().optional(),
  skill: strings.optional(),
  toolBudget: toolBudget.optional(),
  toolTimeoutMs: z.int().optional(),
  outputSchema: z.union([jsonObject, z.literal(false)]).optional(),
  outputMode: outputMode.optional(),
  gate: gate.optional(),
  interactive: z.boolean().optional(),
});

export const runOptions = spendingLimits.extend({
  unattended: z.boolean().optional(),
  defaults: childDefaults.optional(),
  concurrency: z.int().optional(),
  maxChildren: z.int().optional(),
  timeoutMs: z.int().optional(),
  usageBudget: usageBudget.optional(),
  mission: z.union([z.literal(false), z.object({ title: z.string() })]).optional(),
  missionId: z.string().optional(),
});

export const templateCall = z.object({
  words: strings,
  agent: z.string().optional(),
  context: z.enum(["fresh", "fork"]).optional(),
});

export const parentContext = z.object({
  model: z.string().optional(),
  conversation: z.object({ file: z.string(), leaf: z.string(), cwd: z.string() }).optional(),
});

export const reviewComment = z.object({
  id: z.string(),
  path: z.string(),
  object: z.string(),
  side: z.enum(["before", "after"]),
  line: z.int(),
  endLine: z.int(),
  quote: z.string(),
  text: z.string(),
});
