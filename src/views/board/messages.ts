import type { Field } from "../../api/questions.ts";
import type { ChildStatus, Interval } from "../../api/runs.ts";
import type { TranscriptItem } from "../../api/transcript.ts";

// The messages between the extension and the board's page. The extension prepares the texts, and the page draws them.

export const boardCommands = [
  "stop",
  "pause",
  "resume",
  "raiseLimit",
  "retry",
  "openTerminal",
  "review",
  "showResult",
] as const;

export interface Button {
  command: (typeof boardCommands)[number];
  title: string;
  icon: string;
}

/** Identifies a child on the board. */
export interface Place {
  run: string;
  key: string;
}

export type Look = ChildStatus | "asking" | "silent" | "throttled";

export interface StageModel extends Place {
  title: string;
  look: Look;
  /** The child's state in a word or two. */
  status: string;
  depth: number;
  duration: string;
  cost: string;
  /** `left` and `width` are fractions of the time axis. */
  bars: { kind: Interval["kind"]; left: number; width: number; words: string }[];
  restores: { left: number; words: string }[];
}

/** What the page shows above the run, and above the selected child. */
export interface HeaderModel {
  title: string;
  look: Look;
  facts: string;
  remarks: { level: "error" | "warning"; text: string }[];
  buttons: Button[];
}

export interface BoardModel extends HeaderModel {
  /** The page saves this, to open the same board after a reload. */
  address: { root: string; run: string };
  ticks: { left: number; label: string }[];
  lanes: { id: string; title?: string; stages: StageModel[] }[];
  /** Says how many children are not shown. */
  more?: string;
  selected?: ChildModel;
}

export interface ChildModel extends Place, HeaderModel {
  question?: { id: string; message: string; form?: Field[] };
  /** What a message to the child would do. It is absent if the child cannot receive a message. */
  takes?: "steer" | "resume";
}

export interface TranscriptRow {
  cursor: number;
  role: TranscriptItem["role"];
  text: string;
  isError: boolean;
  calls: { id: string; name: string; gist: string; args: string }[];
  /** For a tool result: the call that it answers. */
  call?: { id: string; name: string };
}

export type ToPage =
  | { type: "board"; board: BoardModel }
  | ({ type: "texts"; task: string; result?: string } & Place)
  /** `latest` replaces the items that the page has. */
  | ({
      type: "transcript";
      where: "latest" | "after" | "before";
      items: TranscriptRow[];
      hasEarlier: boolean;
    } & Place)
  /** The outcome of the user's last message. The page keeps the text of a message that was not accepted. */
  | ({ type: "receipt"; text: string; isAccepted: boolean } & Place);

export type FromPage =
  | { type: "ready" }
  | ({ type: "select" } & Place)
  | { type: "earlier"; before: number }
  | { type: "command"; command: Button["command"]; place?: Place }
  | ({ type: "say"; text: string } & Place)
  /** There is one answer for each field of the form, or a single answer if there is no form. */
  | ({ type: "answer"; question: string; answers: string[] } & Place);
