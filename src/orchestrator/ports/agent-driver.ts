import type { BridgeSetup, ModelFacts, ProcessSpec } from "../../api/bridge.ts";
import type { TranscriptPage, TranscriptRange } from "../../api/transcript.ts";
import type { PiRunOptions } from "../../config/models.ts";
import type { Environment } from "../../platform/environment.ts";
import type { Ending } from "../domain/child-observation.ts";
import type { Child } from "../domain/state.ts";

/** The conversation that is copied to start a child's conversation. */
export interface ConversationSource {
  file: string;
  /** The id of the last entry to copy. The default is all of them. */
  leaf?: string;
  /** The folder in which the copy continues. */
  cwd: string;
  /** The id of a fork. Any other copy keeps the original id, which providers use to find the cached prompt. */
  forkId?: string;
}

/** One response of the model in a saved conversation. */
export interface ModelResponse {
  /** The response was neither aborted nor an error, so it was paid for. */
  isWhole: boolean;
  calledTools: string[];
}

/** The command that starts an agent. Its `env` holds only the variables to add. */
type AgentCommand = Pick<ProcessSpec, "file" | "extension" | "args" | "env">;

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
  listModels(setting: PiRunOptions): Promise<string[]>;
  askAboutModels(setting: PiRunOptions, models: string[]): Promise<ModelFacts>;

  /** Returns a command without a task or prompt. The agent gets those in an `Assignment` once it has connected. */
  childCommand(
    child: Child,
    start: { program: string; sessionFile: string; setup: BridgeSetup },
  ): AgentCommand;
  leadCommand(start: { program: string; session: string; isTrusted: boolean; model?: string }): AgentCommand;
  /** Returns the error with which the child fails, if the agent's error output shows that it can never start. */
  fatalStartError(child: Child, stderr: string): string | undefined;
  /** Returns whether the agent is saving a refreshed login. Killing it at that moment would log the user out. */
  isSavingLogin(agentDirectory: string): boolean;

  /** Reads how the conversation after `offset` ended. With `needsStructuredOutput`, text is not an answer. */
  readEnding(sessionFile: string, offset: number, needsStructuredOutput?: boolean): Promise<Ending>;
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
