import type { Json } from "../base/json.ts";
import type { Environment } from "../platform/environment.ts";
import type { Project } from "../platform/project.ts";
import type { Runtime } from "../platform/runtime.ts";
import type { Message } from "./notifications.ts";
import type { JsonSchema, ModelLimits, ToolBudget } from "./params.ts";
import type { ChildMessage } from "./questions.ts";
import type { Usage } from "./runs.ts";

// The messages between the orchestrator and the code that starts a child's pi or runs inside it.

export interface AttemptAddress {
  run: string;
  key: string;
  attempt: number;
}

/** Allows exactly one process to become the attempt. */
export interface Ticket extends AttemptAddress {
  ticket: string;
}

/** The process that a launcher starts after it redeems its ticket. */
export interface ProcessSpec {
  file: string;
  /** The path of our extension. It is not included in `args`. */
  extension: string;
  args: string[];
  cwd: string;
  env: Environment;
  stderrFile: string;
}

/** Holds a `BridgeSetup` as JSON. The bridge removes the variable from pi's environment. */
export const bridgeVariable = "PI_LANES_BRIDGE";

/** Holds a `WarmProcessSetup` as JSON. */
export const warmProcessVariable = "PI_LANES_WARM";

/** Describes a pi that starts before its work is known. A pool runs many attempts, and a spare becomes one attempt. */
export interface WarmProcessSetup {
  store: string;
  id: string;
  role: "pool" | "spare";
  /** A digest of the pi program and the environment that the process was started with. */
  poolKey: string;
}

/** Holds a `ModelQuery` as JSON. A pi that is started with it prints a `ModelFacts` and exits. */
export const modelQueryVariable = "PI_LANES_MODEL_QUERY";

export interface ModelQuery {
  trusted: boolean;
  /** Patterns as `--model` takes them. */
  models: string[];
}

export interface ModelFacts {
  /** The model that pi would choose by itself, as `provider/id` with any thinking suffix. */
  defaultModel?: string;
  /** The models without prices in pi, among the requested patterns and the default model. */
  unpriced: string[];
}

/** The worktree that a child works in, and what its file tools need to know to stay in it. */
export interface PrivateCopy {
  worktree: string;
  /** The checkout that the worktree is a copy of, and that checkout's common git directory. */
  checkout: string;
  commonDirectory: string;
  /** The child's `output` file. The child may write to it even if it is outside the worktree. */
  output?: string;
}

export interface BridgeSetup {
  project: Project;
  runtime: Runtime;
  address: AttemptAddress;
  secret: string;
  reportFile: string;
  /** The bridge adds a line to this file for each shell that pi starts. */
  shellsFile: string;
  /** The run's own environment was lost. A host must not mistake this process's environment for the run's. */
  isEnvironmentBorrowed: boolean;
  /** The model that the child must have, as `provider/id`, if that is known before pi starts. */
  model?: string;
  /** The commit that `show_diff` compares with. Absent when the agent does not have that tool. */
  diffBase?: string;
  /** The child's agent has the tool `subagent`. */
  mayDelegate: boolean;
  /** The children of earlier runs that this child continues, as `RUN/KEY`. It inherits their nested runs. */
  predecessors: string[];
  /** Absent when the child does not work in a worktree. */
  privateCopy?: PrivateCopy;
}

/** The host's permission for one request to the model. */
export interface Permit {
  /** The provider has been failing, and other children wait to learn whether it accepts this request. */
  isProbe: boolean;
  /** The child may continue up to this usage while no host is reachable. An absent amount has no limit. */
  allowance: Partial<Usage>;
}

export interface Assignment {
  /** The number of the prompt. The task is 1, and each resume adds one. */
  prompt: number;
  message: string;
  /** The steers and answers that the child has not consumed yet, as far as the host knows. */
  messages: Message[];
  systemPrompt: { mode: "replace" | "append"; text: string };
  /** Instructions about the child's options and limits. They follow its agent's prompt. */
  instructions: string[];
  /** The skills that the child gets, and whether it also gets all other skills. */
  skills: { names: string[]; andOthers: boolean };
  /** The tools that the child's agent asks for by name. */
  tools: string[];
  modelLimits?: ModelLimits;
  /** Context files in this folder are left out. */
  withheldFolder?: string;
  /** The number of session entries that were copied from another conversation. Their usage is not this child's. */
  inheritedEntries: number;
  outputSchema?: JsonSchema;
  toolBudget?: ToolBudget;
  toolTimeoutMs?: number;
  /** The number of repeated calls at which the child pauses. 0 means never. */
  noProgressLimit: number;
  /** The user has set a dollar limit, which a model without prices would never reach. */
  needsPrices: boolean;
  interactive: boolean;
  /** The child will continue on another backend, so its pi exits at the end of the step. */
  isMoving: boolean;
  /** The child must pause before its next request, even if the host has died by then. */
  isHeld: boolean;
}

export type Answer =
  { state: "complete"; output: string; structuredOutput?: Json } | { state: "failed"; error: string };

/** The state of the work on a prompt. `escaped` means that the user pressed Esc: pi aborted but stayed alive. */
export type Progress =
  | Answer
  | { state: "working" }
  | { state: "escaped" }
  /** pi does not continue until the user does something in its terminal. */
  | { state: "waiting"; cause: string }
  /** This pi cannot do the work, but a new pi on the same session can. */
  | { state: "restart"; reason: string }
  /** pi cannot ask its model. `isBorrowed` says that its environment was not the run's own. */
  | { state: "unable"; error: string; isBorrowed: boolean };

/** An attempt's report file, which the bridge rewrites atomically. If the socket disagrees, the file is right. */
export interface Report {
  prompt: number;
  progress: Progress;
  /** The usage of all of the child's attempts. */
  usage: Usage;
  /** The ids of the messages that the child's session has saved. */
  consumed: string[];
  /** This attempt's questions and updates. A question is withdrawn if the child continues without the answer. */
  said: (ChildMessage & { isWithdrawn?: boolean })[];
  /** The child is only waiting, for an answer or for its own runs. */
  isAwaiting: boolean;
  /** The requested skills and tools that pi does not know. */
  missing: { kind: "skill" | "tool"; name: string }[];
  /** The user is typing or working in the child's terminal, so pi stays open after its answer. */
  occupied: boolean;
}
