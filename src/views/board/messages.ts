import type { Field } from "../../api/questions.ts";
import type { ChildStatus, Interval } from "../../api/runs.ts";
import type { TranscriptItem } from "../../api/transcript.ts";

// What passes between the extension and the board's page. The page is given its words ready made, and only draws.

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

/** A child's place on the board. */
export interface Place {
  run: string;
  key: string;
}

export type Look = ChildStatus | "asking" | "silent" | "throttled";

export interface StageModel extends Place {
  title: string;
  look: Look;
  /** Its state in a word or two. */
  status: string;
  /** How deep it is nested. */
  depth: number;
  duration: string;
  cost: string;
  /** `left` and `width` are parts of the time axis. */
  bars: { kind: Interval["kind"]; left: number; width: number; words: string }[];
  restores: { left: number; words: string }[];
}

export interface BoardModel {
  /** Kept by the page, to open the same board after a reload. */
  address: { root: string; run: string };
  title: string;
  look: Look;
  facts: string;
  remarks: { level: "error" | "warning"; text: string }[];
  buttons: Button[];
  ticks: { left: number; label: string }[];
  lanes: { id: string; title?: string; stages: StageModel[] }[];
  /** Says how many are not shown. */
  more?: string;
  selected?: ChildModel;
}

export interface ChildModel extends Place {
  title: string;
  look: Look;
  facts: string;
  remarks: BoardModel["remarks"];
  buttons: Button[];
  question?: { id: string; message: string; form?: Field[] };
  /** What a message to it would do, if there is no question and it can have one. */
  takes?: "steer" | "resume";
}

export interface TranscriptRow {
  cursor: number;
  role: TranscriptItem["role"];
  text: string;
  isError: boolean;
  calls: { id: string; name: string; gist: string; args: string }[];
  /** For a result. */
  call?: { id: string; name: string };
}

export type ToPage =
  | { type: "board"; board: BoardModel }
  | ({ type: "texts"; task: string; result?: string } & Place)
  /** `latest` takes the place of what the page has. */
  | ({
      type: "transcript";
      where: "latest" | "after" | "before";
      items: TranscriptRow[];
      hasEarlier: boolean;
    } & Place)
  /** What came of the last message. The page keeps one that was not taken. */
  | ({ type: "receipt"; text: string; isTaken: boolean } & Place);

export type FromPage =
  | { type: "ready" }
  | ({ type: "select" } & Place)
  | { type: "earlier"; before: number }
  | { type: "command"; command: Button["command"]; place?: Place }
  | ({ type: "say"; text: string } & Place)
  /** One for each field of its form, or one for the whole. */
  | ({ type: "answer"; question: string; answers: string[] } & Place);
