import * as z from "zod";
import {
  backend,
  callerPane,
  childDefaults,
  gate,
  json,
  jsonObject,
  laneMetadata,
  lead,
  modelLimits,
  outputMode,
  parentContext,
  partialReason,
  spendingLimits,
  strings,
  templateCall,
  toolBudget,
  usageBudget,
} from "./values.ts";

// The decisions that are made when a run or a child starts. These are part of the journal's format: see `entries.ts`.

export const childAddress = z.object({ run: z.string(), key: z.string() });
export type ChildAddress = z.infer<typeof childAddress>;

export const success = z.object({
  state: z.literal("complete"),
  output: z.string(),
  structuredOutput: json.optional(),
  outputPath: z.string().optional(),
});

/** What a run may do. Each level of nesting can only tighten it. */
const authority = z.object({
  maxDepth: z.int().optional(),
  allowedAgents: strings.optional(),
  forbidsGates: z.boolean().optional(),
});
export type Authority = z.infer<typeof authority>;

/** Everything that was decided when the run started, so that any later host continues in the same way. */
export const runSpec = z.object({
  name: z.string(),
  script: z.string(),
  scriptPath: z.string().optional(),
  /** The prompt template that the script and its args were made from. */
  template: z.object({ path: z.string(), call: templateCall }).optional(),
  args: jsonObject,
  cwd: z.string(),
  defaults: childDefaults,
  concurrency: z.int(),
  maxChildren: z.int(),
  timeoutMs: z.int().optional(),
  usageBudget: usageBudget.optional(),
  /** The user's limits, where an absent limit means the default, and the lower limits that a lead has asked for. */
  userLimits: spendingLimits.optional(),
  leadLimits: spendingLimits.optional(),
  noProgressLimit: z.int().optional(),
  providerWaitMs: z.int().optional(),
  isUnattended: z.boolean().optional(),
  /** The model of the children that name none, as `provider/id` with any thinking suffix. */
  defaultModel: z.string().optional(),
  /** The names of the variables that the children get. Their values are never stored. */
  environmentNames: strings.optional(),
  /** The branch that the checkout was on. */
  branch: z.string().optional(),
  /** For a run that may need worktrees: where the checkout stood, and whether it had no uncommitted changes. */
  checkout: z.object({ branch: z.string().optional(), head: z.string(), wasClean: z.boolean() }).optional(),
  mission: z.object({ id: z.string(), title: z.string() }).optional(),
  /** The script is the workflow of this name that comes with Pi Lanes. */
  isPackaged: z.boolean().optional(),
  trusted: z.boolean(),
  nested: z.string().optional(),
  pi: z.string(),
  agentDirectory: z.string(),
  /** The seed of the script's `Math.random`. */
  seed: z.int(),
  retryOf: z.string().optional(),
  /** In this retry, the children that did not succeed start again from the beginning. */
  isFresh: z.boolean().optional(),
  /** Whether the checkout differed from how the retried run left it. This is absent if that is unknown. */
  hasCheckoutChanged: z.boolean().optional(),
  scheduleId: z.string().optional(),
  lead: lead.optional(),
  /** The pane from which this run, or the run that it is nested in, was started. */
  callerPane: callerPane.optional(),
  parent: childAddress.optional(),
  parentContext: parentContext.optional(),
  authority: authority.optional(),
  attentionAfterMs: z.int().optional(),
  spares: z.int().optional(),
  /** The `spawn_sub` tool started this run, so the run also writes that tool's files. */
  isSpawnSub: z.boolean().optional(),
});
export type RunSpec = z.infer<typeof runSpec>;

/** An agent as it was when the child was planned. A resumed child keeps this, even if the agent's file has changed. */
const agentProfile = z.object({
  name: z.string(),
  systemPrompt: z.object({ mode: z.enum(["replace", "append"]), text: z.string() }),
  tools: strings.optional(),
  excludeTools: strings,
  thinking: z.string().optional(),
  inheritProjectContext: z.boolean(),
  inheritGlobalContext: z.boolean(),
  inheritSkills: z.boolean(),
  skillPaths: strings,
  /** These extensions replace the ones that pi would find. */
  extensions: strings.optional(),
  extraExtensions: strings,
  /** This applies to the runs that the child starts. */
  authority: authority.optional(),
});

/** The proof that we own a worktree. It is saved before the worktree is created. */
const worktreePlan = z.object({
  /** The checkout that the worktree comes from, and that checkout's common git directory. */
  source: z.string(),
  commonDirectory: z.string(),
  path: z.string(),
  branch: z.string(),
  base: z.string(),
  isSnapshot: z.boolean(),
  lane: z.string().optional(),
  /** In a retry, the new worktree replaces the worktree at `path` and starts from this capture of it. */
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
  terminalOutcome: z.object({ state: z.literal("partial"), reason: partialReason }).optional(),
  lane: laneMetadata.optional(),
  artifactPaths: strings,
  resumability: z.object({ state: z.string(), reason: z.string().optional() }),
  handoff: z
    .object({ state: z.string(), patchPath: z.string().optional(), worktreePath: z.string() })
    .optional(),
});
export type ChildResult = z.infer<typeof childResult>;

/** A child's options. A child that continues this one inherits them, unless it sets its own. */
const options = z.object({
  skills: strings.optional(),
  timeoutMs: z.int().optional(),
  toolBudget: toolBudget.optional(),
  toolTimeoutMs: z.int().optional(),
  outputSchema: jsonObject.optional(),
  gate: gate.optional(),
  interactive: z.boolean(),
});

/** A stage's place in its lane. */
const stage = z.object({ lane: z.string(), previous: z.string().optional() });
export type Stage = z.infer<typeof stage>;

export const childPlan = options.extend({
  key: z.string(),
  /** The key that the script chose. This is set if a superseded child of the run already has that key. */
  scriptKey: z.string().optional(),
  id: z.string(),
  /** A digest of the params that decide what the child does. Retry compares it. */
  fingerprint: z.string(),
  label: z.string().optional(),
  task: z.string(),
  agent: agentProfile,
  /** A digest of the agent's file, without its deadlines. */
  agentDigest: z.string().optional(),
  model: z.string().optional(),
  /** This is set when `model` is an exact `provider/id`, and not a pattern that pi resolves. */
  provider: z.string().optional(),
  modelLimits: modelLimits.optional(),
  cwd: z.string(),
  trusted: z.boolean(),
  backend,
  reads: strings.optional(),
  output: z.object({ path: z.string(), mode: outputMode }).optional(),
  stage: stage.optional(),
  lane: laneMetadata.optional(),
  /** The session starts as a copy of that child's session. The original thus keeps one writer and its own result. */
  continues: childAddress.optional(),
  /**
   * In a retry, this child finishes the work of the child in `continues`. It gets `prompt` instead of its task, or it
   * already has an `answer` and only its gate runs. `steers` are the messages that the earlier child never read.
   */
  takesOver: z.object({ prompt: z.string(), answer: success.optional(), steers: strings }).optional(),
  /** The session starts as a copy of the conversation that started the run. */
  isFork: z.boolean().optional(),
  /** A child has its own worktree, or leases the worktree of another child, or has none. */
  worktree: worktreePlan.optional(),
  sharedWorktree: childAddress.extend({ path: z.string() }).optional(),
  /** This is set when a retry reuses the result that a child of an earlier run had after that prompt. */
  reused: z.object({ run: z.string(), prompt: z.int(), order: z.int(), result: childResult }).optional(),
});
export type ChildPlan = z.infer<typeof childPlan>;
