import type { Json } from "../base/json.ts";
import type { Environment } from "../platform/environment.ts";
import type { Project } from "../platform/project.ts";
import type { Runtime } from "../platform/runtime.ts";
import type { Message } from "./notifications.ts";
import type { JsonSchema, ModelLimits, ToolBudget } from "./params.ts";
import type { ChildMessage } from "./questions.ts";
import type { Usage } from "./runs.ts";

// What passes between the orchestrator and the code that starts and runs inside a child's pi.

export interface AttemptAddress {
  run: string;
  key: string;
  attempt: number;
}

/** Entitles one process, once, to become an attempt. */
export interface Ticket extends AttemptAddress {
  ticket: string;
}

/** What a launcher gets for its ticket. */
export interface ProcessSpec {
  file: string;
  /** Our extension, which is not among the `args`. */
  extension: string;
  args: string[];
  cwd: string;
  env: Environment;
  stderrFile: string;
}

/** Holds a `BridgeSetup` as JSON. The bridge takes it out of pi's environment. */
export const bridgeVariable = "PI_LANES_BRIDGE";

/** Holds a `StandbySetup` as JSON. */
export const warmProcessVariable = "PI_LANES_WARM";

/** A pi that is started before its work is known. A pool hosts many attempts, and a spare becomes one. */
export interface WarmProcessSetup {
  store: string;
  id: string;
  role: "pool" | "spare";
  /** A digest of the pi and the environment that it serves. */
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
  /** Those of the asked patterns, and the default model, for which pi knows no prices. */
  unpriced: string[];
}

/** The worktree that a child works in, and what its file tools need to know to stay in it. */
export interface PrivateCopy {
  worktree: string;
  /** The checkout that the worktree is a copy of, and that checkout's common git directory. */
  checkout: string;
  commonDirectory: string;
  /** The child's `output` file, which it may write wherever that is. */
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
  /** The run's own environment was lost, so this one must not be handed to a host as if it were that. */
  isEnvironmentBorrowed: boolean;
  /** The model that the child must have, as `provider/id`, if that is known before pi starts. */
  model?: string;
  /** The commit that `show_diff` compares with. Absent when the agent does not have that tool. */
  diffBase?: string;
  /** Its agent has the tool `subagent`. */
  mayDelegate: boolean;
  /** The children of earlier runs that a retry continues with this one, as `RUN/KEY`. Their nested runs are its own. */
  predecessors: string[];
  /** Absent when the child does not work in a worktree. */
  privateCopy?: PrivateCopy;
}

/** The host's permission for one request to the model. */
export interface Permit {
  /** The provider has been failing, and other children wait to hear whether it accepts this request. */
  isProbe: boolean;
  /** The child's usage up to which it may go on while no host can be asked. An absent amount has no limit. */
  allowance: Partial<Usage>;
}

export interface Assignment {
  /** Numbers what the child has been asked: 1 is its task, and each resume adds one. */
  prompt: number;
  message: string;
  /** The steers and answers that the host does not know to have been consumed. */
  messages: Message[];
  systemPrompt: { mode: "replace" | "append"; text: string };
  /** What the child is told of its terms, after its agent's prompt. */
  instructions: string[];
  /** The skills that it is offered, and whether beside all the others. */
  skills: { names: string[]; andOthers: boolean };
  /** Those that its agent asks for by name. */
  tools: string[];
  modelLimits?: ModelLimits;
  /** Context files in this folder are left out. */
  withheldFolder?: string;
  /** How many entries of its session came from the conversation that it continues or forks, and so are not its own spending. */
  inheritedEntries: number;
  outputSchema?: JsonSchema;
  toolBudget?: ToolBudget;
  toolTimeoutMs?: number;
  /** The number of repeated calls at which the child pauses. 0 means never. */
  noProgressLimit: number;
  /** The user has set a dollar limit, which a model without prices would never reach. */
  needsPrices: boolean;
  interactive: boolean;
  /** It is to go on in another place, so it exits at the end of its step. */
  isMoving: boolean;
  /** It is to be paused before its next request, even if the host has died by then. */
  isHeld: boolean;
}

export type Answer =
  { state: "complete"; output: string; structuredOutput?: Json } | { state: "failed"; error: string };

/** Where a brief stands. `escaped` is the witness of an Esc: an abort that pi outlived. */
export type Progress =
  | Answer
  | { state: "working" }
  | { state: "escaped" }
  /** pi will not go on until the person does something in its terminal. */
  | { state: "waiting"; cause: string }
  /** This pi cannot do the work, and a new one on the same session can. */
  | { state: "restart"; reason: string }
  /** pi cannot ask its model. `isBorrowed` says that its environment was not the run's own. */
  | { state: "unable"; error: string; isBorrowed: boolean };

/** An attempt's report file, which the bridge rewrites atomically. It outranks whatever the socket says. */
export interface Report {
  prompt: number;
  progress: Progress;
  /** Of all its attempts. */
  usage: Usage;
  /** The ids of the letters that its session holds. */
  consumed: string[];
  /** This attempt's questions and updates. A question is withdrawn when the child goes on without its answer. */
  said: (ChildMessage & { isWithdrawn?: boolean })[];
  /** It does nothing but wait, for an answer or for runs of its own. */
  isAwaiting: boolean;
  /** What it was to have, and pi does not know. */
  missing: { kind: "skill" | "tool"; name: string }[];
  /** The person is writing or working in the child's terminal, so pi stays open after its answer. */
  occupied: boolean;
}
