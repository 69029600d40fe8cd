import * as z from "zod";
import {
  backendNames,
  callerPane,
  childDefaults,
  gate,
  jsonSchema,
  laneMetadata,
  lead,
  modelLimits,
  outputMode,
  parentContext,
  templateCall,
  toolBudget,
  usageBudget,
} from "../../../api/params.ts";
import { partialReasons } from "../../../api/runs.ts";
import type { Json } from "../../../base/json.ts";

// What is decided as a run or a child starts. These are part of the journal's format: see `entries.ts`.

export const json = z.custom<Json>();

export const childAddress = z.object({ run: z.string(), key: z.string() });
export type ChildAddress = z.infer<typeof childAddress>;

export const storedLimits = z.object({ maxCostUsd: z.number().optional(), maxTokens: z.number().optional() });

export const success = z.object({
  state: z.literal("complete"),
  output: z.string(),
  structuredOutput: json.optional(),
  outputPath: z.string().optional(),
});

/** What a run may do. Each level of nesting can only tighten it. */
const authority = z.object({
  maxDepth: z.int().optional(),
  allowedAgents: z.array(z.string()).optional(),
  forbidsGates: z.boolean().optional(),
});
export type Authority = z.infer<typeof authority>;

/** Everything that was decided when the run started, so that any later host goes on in the same way. */
export const runSpec = z.object({
  name: z.string(),
  script: z.string(),
  scriptPath: z.string().optional(),
  /** The prompt template that the script and its args were made from. */
  template: z.object({ path: z.string(), call: templateCall }).optional(),
  args: z.record(z.string(), json),
  cwd: z.string(),
  defaults: childDefaults,
  concurrency: z.int(),
  maxChildren: z.int(),
  timeoutMs: z.int().optional(),
  usageBudget: usageBudget.optional(),
  /** What the user allows, where an absent limit is the default one, and what a lead has asked for within that. */
  userLimits: storedLimits.optional(),
  leadLimits: storedLimits.optional(),
  noProgressLimit: z.int().optional(),
  providerWaitMs: z.int().optional(),
  isUnattended: z.boolean().optional(),
  /** The model of the children that name none, as `provider/id` with any thinking suffix. */
  defaultModel: z.string().optional(),
  /** The names of the variables that its children get. Their values are never stored. */
  environmentNames: z.array(z.string()).optional(),
  /** The branch that the checkout was on. */
  branch: z.string().optional(),
  /** For a run that may need worktrees: where the checkout stood, and whether it had no uncommitted changes. */
  checkout: z.object({ branch: z.string().optional(), head: z.string(), wasClean: z.boolean() }).optional(),
  mission: z.object({ id: z.string(), title: z.string() }).optional(),
  /** The script is the one of that name that comes with Pi Lanes. */
  isPackaged: z.boolean().optional(),
  trusted: z.boolean(),
  nested: z.string().optional(),
  pi: z.string(),
  agentDirectory: z.string(),
  /** Of the script's `Math.random`. */
  seed: z.int(),
  retryOf: z.string().optional(),
  /** This retry starts the children that did not succeed over. */
  isFresh: z.boolean().optional(),
  /** Whether the checkout differed from how the retried run left it. It is absent if that could not be known. */
  hasCheckoutChanged: z.boolean().optional(),
  scheduleId: z.string().optional(),
  lead: lead.optional(),
  /** Where it, or the run that it is nested in, was started. */
  callerPane: callerPane.optional(),
  parent: childAddress.optional(),
  parentContext: parentContext.optional(),
  authority: authority.optional(),
  attentionAfterMs: z.int().optional(),
  spares: z.int().optional(),
  /** It is `spawn_sub`'s, and has that tool's files. */
  isSpawnSub: z.boolean().optional(),
});
export type RunSpec = z.infer<typeof runSpec>;

/** An agent as it stood when the child was admitted. A resumed child keeps it, whatever the file says by then. */
const agentProfile = z.object({
  name: z.string(),
  systemPrompt: z.object({ mode: z.enum(["replace", "append"]), text: z.string() }),
  tools: z.array(z.string()).optional(),
  excludeTools: z.array(z.string()),
  thinking: z.string().optional(),
  inheritProjectContext: z.boolean(),
  inheritGlobalContext: z.boolean(),
  inheritSkills: z.boolean(),
  skillPaths: z.array(z.string()),
  /** Only these, in place of those that pi finds. */
  extensions: z.array(z.string()).optional(),
  extraExtensions: z.array(z.string()),
  /** For the runs that it starts. */
  authority: authority.optional(),
});

/** Our record of owning a worktree, written before it is made. */
const worktreePlan = z.object({
  /** The checkout that it comes from, and that checkout's common git directory. */
  source: z.string(),
  commonDirectory: z.string(),
  path: z.string(),
  branch: z.string(),
  base: z.string(),
  isSnapshot: z.boolean(),
  lane: z.string().optional(),
  /** It starts from this capture of the worktree at that path, which it replaces in a retry. */
  seed: z
    .object({
      path: z.string(),
      commit: z.string(),
      tree: z.string(),
      head: z.string(),
      isHeadForeign: z.boolean().optional(),
    })
    .optional(),
});
export type WorktreePlan = z.infer<typeof worktreePlan>;

/** What a script receives for a child. */
export const childResult = z.object({
  key: z.string(),
  ok: z.boolean(),
  agent: z.string(),
  runId: z.string(),
  output: z.string(),
  structuredOutput: json.optional(),
  outputReference: z.string().optional(),
  error: z.string().optional(),
  stopped: z.boolean().optional(),
  terminalOutcome: z.object({ state: z.literal("partial"), reason: z.enum(partialReasons) }).optional(),
  lane: laneMetadata.optional(),
  artifactPaths: z.array(z.string()),
  resumability: z.object({ state: z.string(), reason: z.string().optional() }),
  handoff: z
    .object({ state: z.string(), patchPath: z.string().optional(), worktreePath: z.string() })
    .optional(),
});
export type ChildResult = z.infer<typeof childResult>;

/** The terms that a child works on, which one that continues it keeps unless it names others. */
const options = z.object({
  skills: z.array(z.string()).optional(),
  timeoutMs: z.int().optional(),
  toolBudget: toolBudget.optional(),
  toolTimeoutMs: z.int().optional(),
  outputSchema: jsonSchema.optional(),
  gate: gate.optional(),
  interactive: z.boolean(),
});

/** A stage's place in its lane. */
const stage = z.object({ lane: z.string(), previous: z.string().optional() });
export type Stage = z.infer<typeof stage>;

export const childPlan = options.extend({
  key: z.string(),
  /** The key that the script gave it, if a superseded child of the run already has that one. */
  scriptKey: z.string().optional(),
  id: z.string(),
  /** A digest of the params that decide what the child does. Retry compares it. */
  fingerprint: z.string(),
  label: z.string().optional(),
  task: z.string(),
  agent: agentProfile,
  /** A digest of all that its agent's file said, apart from deadlines. */
  agentDigest: z.string().optional(),
  model: z.string().optional(),
  /** It is set when `model` is an exact `provider/id`, and not a pattern that pi resolves. */
  provider: z.string().optional(),
  modelLimits: modelLimits.optional(),
  cwd: z.string(),
  trusted: z.boolean(),
  backend: z.enum(backendNames),
  reads: z.array(z.string()).optional(),
  output: z.object({ path: z.string(), mode: outputMode }).optional(),
  stage: stage.optional(),
  lane: laneMetadata.optional(),
  /** Its session starts as a copy of that child's, which so keeps its one writer and its own result. */
  continues: childAddress.optional(),
  /**
   * A retry takes up the work of the child that it `continues`. It is sent `prompt` in place of its task, or it has
   * an `answer` already and only its gate runs. `steers` are the messages that the earlier child never read.
   */
  takesOver: z
    .object({ prompt: z.string(), answer: success.optional(), steers: z.array(z.string()) })
    .optional(),
  /** Or as a copy of the conversation that its run was started from. */
  isFork: z.boolean().optional(),
  /** It has a worktree of its own, or is a guest in that child's, or has none. */
  worktree: worktreePlan.optional(),
  sharedWorktree: childAddress.extend({ path: z.string() }).optional(),
  /** Set when a retry reuses the child of an earlier run, as it stood after that brief. */
  reused: z.object({ run: z.string(), prompt: z.int(), order: z.int(), result: childResult }).optional(),
});
export type ChildPlan = z.infer<typeof childPlan>;
