import type { BridgeSetup, ModelFacts, ProcessSpec } from "../../api/bridge.ts";
import type { TranscriptPage, TranscriptRange } from "../../api/transcript.ts";
import type { PiSetting } from "../../config/models.ts";
import type { Environment } from "../../platform/environment.ts";
import type { Ending } from "../domain/child-decision.ts";
import type { Child } from "../domain/state.ts";

/** A conversation that a child's own starts as a copy of. */
export interface ConversationSource {
  file: string;
  /** The id of the last entry to copy. The default is all of them. */
  leaf?: string;
  /** The folder in which the copy continues. */
  cwd: string;
  /** A fork gets this as its id. A copy without one keeps the original's, by which providers find its cached prompt. */
  forkId?: string;
}

/** One response of the model in a saved conversation. */
export interface ModelResponse {
  /** It was neither aborted nor an error, and so was paid for. */
  isWhole: boolean;
  calledTools: string[];
}

/** How an agent's process starts. Its `env` holds only the variables to add. */
export type AgentCommand = Pick<ProcessSpec, "file" | "extension" | "args" | "env">;

/**
 * Everything that the orchestrator needs to know about one kind of agent program: how to start it, and how to read what
 * it has said. The pi driver is the only real one, and the simulator supplies a fake.
 */
export interface AgentDriver {
  /** Returns the path of the program. Throws an error that says how to install it if it is missing. */
  findProgram(env: Environment): Promise<string>;
  /** Throws if the program cannot start in this environment. */
  checkProgram(program: string, env: Environment): Promise<void>;

  /** Returns the models that the agent has credentials for, as `provider/id`. */
  listModels(setting: PiSetting): Promise<string[]>;
  askAboutModels(setting: PiSetting, models: string[]): Promise<ModelFacts>;

  /** The command holds no task or prompt. The agent gets those as an `Assignment` once it has connected. */
  childCommand(
    child: Child,
    start: { program: string; sessionFile: string; setup: BridgeSetup },
  ): AgentCommand;
  leadCommand(start: { program: string; session: string; isTrusted: boolean; model?: string }): AgentCommand;
  /** Returns the error with which the child fails, if the agent's error output shows that it can never start. */
  fatalStartError(child: Child, stderr: string): string | undefined;
  /** Killing the agent while it saves a refreshed login would log the user out. */
  isSavingLogin(agentDirectory: string): boolean;

  /** Reads how the conversation stands after `offset`. With `wantsValue`, only a structured output is an answer. */
  readEnding(sessionFile: string, offset: number, wantsValue?: boolean): Promise<Ending>;
  /** Reads the model's responses, after skipping the given number of entries. */
  readResponses(sessionFile: string, skippedEntries: number): AsyncIterable<ModelResponse>;
  /** Reads one page of the conversation. A conversation that has not started yet is empty. */
  readTranscript(sessionFile: string, range: TranscriptRange): Promise<TranscriptPage>;
  /** Returns the size of the copy in bytes and in entries, or `undefined` if the source has gone. */
  copyConversation(
    source: ConversationSource,
    target: string,
  ): Promise<{ offset: number; entries: number } | undefined>;
  /** Makes a saved conversation continue in `cwd`, after the checkout has moved. Offsets into it stay valid. */
  moveConversation(sessionFile: string, cwd: string): Promise<void>;
}
