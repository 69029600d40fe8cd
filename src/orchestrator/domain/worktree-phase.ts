import type { Entry, SetupFiles } from "../storage/schemas/entries.ts";

// The states of a worktree's folder, the changes between them, and what is to be done next in each.

/** What a worktree that holds a child's work was set up with. */
export interface Contents {
  readyAt: number;
  setupFiles?: SetupFiles;
  /** A digest of the set-up settings that have succeeded in it. */
  setup?: string;
}

/** In the first three states the folder holds nothing of value, and `onto` is a move that follows once it is ready. */
export type WorktreePhase =
  | { state: "absent"; onto?: string }
  /** It is being made or removed. */
  | { state: "partial"; onto?: string }
  | { state: "settingUp"; setupFiles: SetupFiles; onto?: string }
  | ({ state: "ready" } & Contents)
  /** Its files may be anywhere between the last capture and their merge with `onto`, so they are never captured. */
  | ({ state: "moving"; onto: string } & Contents);

export type PhaseEntry = Extract<
  Entry,
  { type: "worktree.changed" | "worktree.moving" | "handoff.captured" }
>;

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

/** What is at the worktree's path. Git does not take a `foreign` folder for the worktree, and it holds files. */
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
  /** The folder should hold work and is not the worktree. Nothing in it may be read as changes, or deleted. */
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
