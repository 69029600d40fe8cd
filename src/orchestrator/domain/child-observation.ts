import type { Answer, Progress } from "../../api/bridge.ts";
import type { Pause, Success } from "../storage/schemas/entries.ts";
import type { Stop } from "./state.ts";

// The facts about a child that a supervisor gathers, and on which `child-decision.ts` decides.

/** What is known of the child's latest attempt. */
export type Presence =
  /** There is no attempt, or it is over and its processes have ended. */
  | { type: "none" }
  /** The attempt is over, but its processes may still be running. */
  | { type: "over" }
  /** The ticket has not been redeemed yet. */
  | { type: "starting" }
  /** The ticket will never be redeemed. `byUs` is false if an earlier host issued it, which is not the child's fault. */
  | { type: "unstarted"; byUs: boolean; reason: string }
  | { type: "joined"; quietMs: number }
  /** The process is alive, or cannot be proved dead, and no bridge answers. */
  | { type: "silent"; forMs: number }
  /** The process has just exited in good order. It is too soon to tell a close by the user from a general shutdown. */
  | { type: "leaving" }
  /** The process exited in good order, and both the host and the backend outlived it. */
  | { type: "closed" }
  /** `fatalError` is set if pi failed to start and would fail in the same way again. */
  | { type: "dead"; startedAt: number; ending: Ending; reason: string; fatalError?: string };

export type Observation = WorkObservation | GateObservation | ExitObservation | SettledObservation;

/** The child has answered, and its gate decides the outcome. */
interface GateObservation {
  stage: "gate";
  answer: Success;
  isStopping: boolean;
}

/** The child has settled, and its last attempt is still open. */
export interface ExitObservation {
  stage: "exiting";
  hasExited: boolean;
  isStopping: boolean;
  /** The child is interactive, or the user is working in its terminal. */
  isWanted: boolean;
  /** The bridge has only just disconnected, so the process is probably about to exit. */
  isLeaving: boolean;
  /** The process has had enough time to exit by itself. */
  isOverdue: boolean;
  /** The user may have used the child's terminal to change the worktree since the child answered. */
  mayHaveWorked: boolean;
}

/** The child has settled, and has no open attempt. */
interface SettledObservation {
  stage: "settled";
  isRunEnding: boolean;
  isPaneClosing: boolean;
}

export interface WorkObservation {
  stage: "working";
  presence: Presence;
  /** Comes from the attempt's report, if the report is about the current prompt. */
  progress?: Progress;
  /** The report says that the child is only waiting. */
  isAwaiting?: boolean;
  awaited?: Awaited;
  hasSlot?: boolean;
  isQueued?: boolean;
  /** After this much silence the child needs attention. Absent if attention cannot be asked for now. */
  attentionAfterMs?: number;
  stop?: Stop;
  /** The bridge is waiting for permission to send a request. */
  isRequesting?: boolean;
  /** The provider refused the last request, and pi has not asked to send another yet. */
  isRefused?: boolean;
  /** What keeps the child from sending a request or starting a process. */
  hold?: Pause;
  /** When to check the hold again, if no event comes first. */
  holdMs?: number;
  /** The usage budget that is spent. Set only for a child that has not started. */
  spentBudget?: string;
  pause?: Pause;
  /** The number of resumes since the last progress. */
  resumes: number;
  lastCrash?: string;
  /** The number of resumes since the last prompt, with or without progress. */
  crashes: number;
  /** The latest attempt was started with a notice about an earlier interruption. */
  hasNotice?: boolean;
  /** What keeps any process from starting now. */
  obstacle?: Pause;
  /** We do not know yet what became of one of the child's earlier panes. */
  isPaneInDoubt?: boolean;
  /** The host has been given an environment that the latest attempt did not have. */
  hasNewEnvironment: boolean;
  sessionFile: string;
}

/** The state of the conversation, in the part of a session file that belongs to one prompt. */
export type Ending =
  | { type: "unasked" }
  | { type: "answered"; answer: Answer }
  | {
      type: "interrupted";
      /** The time of the last message. */
      at: number;
      /** Calls that got no result, or whose result is only that they were aborted. */
      tools: string[];
      /** When a tool last finished. A call alone is no progress: it may be the very thing that kills pi. */
      progressAt?: number;
    };

/** What a child must wait for, apart from its own turn, before it has finished. */
export type Awaited =
  /** The child's own runs have notifications that it has not read yet. */
  | { type: "notifications" }
  /** The child waits for others. `pause` is set if they in turn wait for the user or for a provider. */
  | { type: "others"; pause?: Pause };
