import type { HerdrPlace } from "../../api/params.ts";
import type { Bearer } from "../../format/labels.ts";
import type { Seat } from "./terminal.ts";

/** A bearer of tokens, and where it can be seen. */
export interface Exhibit extends Bearer {
  /** The name of its tmux session. */
  session?: string;
  /** A child's has its terminal, and nothing is written to another. */
  pane?: Seat["pane"];
  /** Of a child in Herdr. */
  agent?: { state: "working" | "blocked" | "idle"; message?: string; agent_session_path: string };
}

export interface Picture {
  /** In the order of the tree. */
  exhibits: Exhibit[];
  tower: Record<string, string | undefined>;
  /** Where a live run or lead has its workspace. */
  places: HerdrPlace[];
}

/** Somewhere that tokens are shown. */
export interface Display {
  /** Writes what differs from the last picture, or all of it, and clears what is no longer there. Never rejects. */
  show(picture: Picture, options: { isWhole: boolean }): Promise<void>;
}
