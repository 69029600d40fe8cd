import type { CallerPane } from "../../api/params.ts";
import type { LabelNode } from "../../format/labels.ts";
import type { AttemptHandle } from "./terminal.ts";

/** A node that has labels, and the places where the user can see it. */
export interface DisplayItem extends LabelNode {
  /** The name of its tmux session. */
  session?: string;
  /** For a child, the pane also identifies its terminal. Labels are never written to another terminal. */
  pane?: AttemptHandle["pane"];
  /** The status of a child that runs in the caller's terminal. */
  agent?: { state: "working" | "blocked" | "idle"; message?: string; sessionFile: string };
}

export interface DisplaySnapshot {
  /** The items are in the order of the tree. */
  items: DisplayItem[];
  workspaceLabels: Record<string, string | undefined>;
  /** The workspaces of the live runs and leads in the caller's terminal. */
  places: CallerPane[];
}

/** A place that shows labels, such as a terminal multiplexer. */
export interface Display {
  /** Writes what changed since the last snapshot (all, with `isWhole`), and clears old labels. Never rejects. */
  show(snapshot: DisplaySnapshot, options: { isWhole: boolean }): Promise<void>;
}
