import type { RetryRequest, StartRequest } from "../api/methods.ts";
import type { Message } from "../api/notifications.ts";
import type { RunDetail } from "../api/runs.ts";
import type { Client } from "../client/client.ts";
import type { Environment } from "../platform/environment.ts";
import type { Project } from "../platform/project.ts";
import type { ToolCall } from "./call.ts";
import type { RunWatcher } from "./watcher.ts";

export type Credentials = Pick<StartRequest, "env" | "trust" | "delegator" | "callerPane">;
export type StartCall = Omit<StartRequest, "id" | keyof Credentials>;
export type DelegationRequest = StartCall | Omit<RetryRequest, "id" | keyof Credentials>;

/** Selects among the pending messages. The source of a run's messages is the id of that run. */
export type MessageFilter = (message: Message, source: string) => boolean;

/** The runs that a caller has started. A run is open until the model has read all of its notifications. */
export interface OwnRuns {
  /** Oldest first. The host may have refused some of these, so they may not exist. */
  readonly all: string[];
  readonly open: string[];
  mark(run: string, isOpen: boolean): void;
}

/** Holds the messages for a caller's model until the model has read them. */
export interface CallerInbox {
  /** Replaces all messages from this source. Messages that the model has already received are skipped. */
  offer(source: string, messages: Message[]): void;
  /** Returns the items whose ids are not yet in the conversation. */
  unseen<Item extends { id: string }>(items: Item[]): Item[];
  /** Returns whether a pending message needs an answer from the model. */
  hasWakingMessage(filter?: MessageFilter): boolean;
  /** Hands pending messages to a tool, which returns them as its result. */
  take(filter: MessageFilter): Message[];
  /** Waits for the condition. Resolves to `false` if the signal aborts or the session ends first. */
  until(condition: () => boolean, signal?: AbortSignal): Promise<boolean>;
  /** Calls the listener whenever messages may have arrived or been read. Returns a function that removes it. */
  onChange(listener: () => void): () => void;
  /** Calls the listeners, and checks each condition again. */
  changed(): void;
}

/** What the delegation actions need from the agent session that calls them. Each kind of agent implements this. */
export interface Caller {
  readonly cwd: string;
  readonly env: Environment;
  /** This is false for a child that delegates. */
  readonly isLead: boolean;
  readonly leadContext: {
    project: Project;
    /** The folder in which Pi Lanes is installed. */
    packageFolder: string;
    /** Wraps each wait of a tool, so that a child can give up its slot while it waits. */
    wrapWait: (wait: () => Promise<boolean>) => Promise<boolean>;
  };
  readonly registry: OwnRuns;
  readonly inbox: CallerInbox;
  readonly watcher: RunWatcher;
  isProjectTrusted(): boolean;
  /** Returns the text of the model's latest reply, which may hold a workflow script. */
  lastReply(): string;
  /** Returns what the host must know about the caller before it starts anything. */
  credentials(by: "model"): Credentials;
  start(request: DelegationRequest, by: "model"): Promise<RunDetail>;
  /** Sends a request, and asks the user whether the project is trusted if the host needs to know. */
  withTrust<Value>(client: Client, send: () => Promise<Value>): Promise<Value>;
  /** Is called when a tool stops waiting for the run that it started, because the call was aborted. */
  onWaitAborted(run: string): void;
}

/** A tool's result, and the ids of the messages that this result replaces. */
export interface ToolReply {
  text: string;
  messages?: string[];
}

/** The model's turn in which a tool call runs. */
export interface Turn {
  signal?: AbortSignal;
  /** Shows the progress of the call to the user. */
  update?: (text: string) => void;
}

export type Action = (caller: Caller, call: ToolCall, turn: Turn) => Promise<ToolReply | string>;
