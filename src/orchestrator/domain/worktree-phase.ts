import type { Entry, SetupFiles } from "../storage/schemas/entries.ts";

// This file defines the states of a worktree's folder, their transitions, and the next action in each state.

/** Describes how a worktree that holds a child's work was set up. */
export interface Contents {
  readyAt: number;
  setupFiles?: SetupFiles;
  /** A digest of the settings of the last set-up that succeeded. */
  setup?: string;
}

/** In the first three states the folder holds no work, and `onto` is the commit to move to once it is ready. */
export type WorktreePhase =
  | { state: "absent"; onto?: string }
  /** The worktree is being created or removed. */
  | { state: "partial"; onto?: string }
  | { state: "settingUp"; setupFiles: SetupFiles; onto?: string }
  | ({ state: "ready" } & Contents)
  /** The files may be partly merged with `onto`, so they are never captured in this state. */
  | ({ state: "moving"; onto: string } & Contents);

type PhaseEntry = Extract<Entry, { type: "worktree.changed" | "worktree.moving" | "handoff.captured" }>;

export function nextPhase(phase: WorktreePhase, entry: PhaseEntry, at: number): WorktreePhase {
  const onto = phase.state === "ready" ? undefined : phase.onto;

  switch (entry.type) {
    case "worktree.changed": {
      const { presence, setupFiles, setup } = entry;
      if (presence === "bare") return { state: "settingUp", setupFiles: setupFiles as SetupFiles, onto };
      if (presence !== "ready") return { state: presence, onto };

      const contents = { readyAt: at, setupFiles, setup };
      return onto ? { state: "moving", onto, ...contents } : { state: "ready", ...contents };
    }
    case "worktree.moving":
      return phase.state === "ready"
        ? { ...phase, state: "moving", onto: entry.onto }
        : { ...phase, onto: entry.onto };
    case "handoff.captured":
      return phase.state === "moving"
        ? { state: "ready", readyAt: phase.readyAt, setup: phase.setup, setupFiles: entry.setupFiles }
        : phase;
  }
}

export function contentsIn(phase: WorktreePhase): Contents | undefined {
  return phase.state === "ready" || phase.state === "moving" ? phase : undefined;
}

/** What is at the worktree's path. A `foreign` folder has files, but git does not recognize it as the worktree. */
export type FolderFinding = "confirmed" | "missing" | "empty" | "foreign";

/** `capture` is for a child that has just ended, and `refresh` for a handoff that the user looks at or acts on. */
export type WorktreeGoal = "work" | "capture" | "refresh" | "remove";

export type WorktreeAction =
  | "create"
  | "setUp"
  | "abandonSetup"
  | "move"
  | "capture"
  | "remove"
  /** The user may have edited files that cannot be captured, so they are saved as they are before any removal. */
  | "keepUnmoved"
  /** The folder should hold work but is not the worktree. Its files must be neither captured nor deleted. */
  | "reportLost"
  | "none";

export function decideWorktree(
  goal: WorktreeGoal,
  { state }: WorktreePhase,
  folder: FolderFinding,
): WorktreeAction {
  const holdsWork = state === "ready" || state === "moving";
  const isConfirmed = folder === "confirmed";

  switch (goal) {
    case "work":
      if (holdsWork && folder === "foreign") return "reportLost";
      if (!isConfirmed || state === "absent" || state === "partial") return "create";
      return ({ settingUp: "setUp", moving: "move", ready: "none" } as const)[state];
    case "capture":
      if (state === "settingUp") return "abandonSetup";
      return state !== "ready" ? "none" : isConfirmed ? "capture" : "reportLost";
    case "refresh":
      return state !== "ready" || folder === "missing" ? "none" : isConfirmed ? "capture" : "reportLost";
    case "remove":
      if (state === "absent") return "none";
      if (holdsWork && folder === "foreign") return "reportLost";
      if (!holdsWork || !isConfirmed) return "remove";
      return state === "ready" ? "capture" : "keepUnmoved";
  }
}
