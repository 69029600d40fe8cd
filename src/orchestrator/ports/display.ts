import type { CallerPane } from "../../api/params.ts";
import type { LabelNode } from "../../format/labels.ts";
import type { AttemptHandle } from "./terminal.ts";

/** A bearer of tokens, and where it can be seen. */
export interface DisplayItem extends LabelNode {
  /** The name of its tmux session. */
  session?: string;
  /** A child's has its terminal, and nothing is written to another. */
  pane?: AttemptHandle["pane"];
  /** Of a child in Herdr. */
  agent?: { state: "working" | "blocked" | "idle"; message?: string; sessionFile: string };
}

export interface DisplaySnapshot {
  /** In the order of the tree. */
  items: DisplayItem[];
  workspaceLabels: Record<string, string | undefined>;
  /** Where a live run or lead has its workspace. */
  places: CallerPane[];
}

/** Somewhere that tokens are shown. */
export interface Display {
  /** Writes what differs from the last picture, or all of it, and clears what is no longer there. Never rejects. */
  show(snapshot: DisplaySnapshot, options: { isWhole: boolean }): Promise<void>;
}
