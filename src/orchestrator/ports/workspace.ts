import type { Scope, Settings } from "../../config/settings.ts";
import type { FolderFinding, WorktreePhase } from "../domain/worktree-phase.ts";
import type { Capture, SetupFiles } from "../storage/schemas/entries.ts";

/** `hooks` is the checkout's folder of git hooks, if a `post-checkout` hook is to run. */
export type WorktreeSettings = NonNullable<Settings["worktree"]> & { hooks?: string };

export interface WorkspaceOptions {
  /** The environment of the run, which may hold the user's git credentials. */
  env?: NodeJS.ProcessEnv;
  /** Marks the processes that the workspace starts, so that a later host can end them. */
  owner?: string;
  signal?: AbortSignal;
}

/**
 * The folder of one worktree, and the git operations on it. It records nothing and decides nothing: the worktree's
 * manager does both. Every operation can be repeated after a crash. The local adapter works on this machine.
 */
export interface Workspace {
  /** Returns the same workspace with another signal to abort its operations. */
  withSignal(signal: AbortSignal): Workspace;

  /** Checks what is at the worktree's path. `cause` says why that is not the worktree. */
  inspect(): Promise<{ finding: FolderFinding; cause: string }>;
  /** Rejects if the user has locked or moved the worktree, and so has taken it over. */
  checkIsOurs(): Promise<void>;

  /** Reads the set-up settings. `skipsHook` means that an untrusted project has a `post-checkout` hook to skip. */
  readSetup(scope: Scope): Promise<WorktreeSettings & { skipsHook: boolean }>;
  /** Creates the folder as it was last captured. Returns the tree that it holds, and notices for the user. */
  create(projectRoot: string): Promise<{ tree: string; notices: string[] }>;
  /** Copies the ignored files that match these patterns from the checkout. */
  copyIgnored(patterns: string[] | undefined): Promise<void>;
  /** Lists what set-up has made since the folder held only the tree `before`, so that captures can leave it out. */
  listSetupFiles(before: string): Promise<SetupFiles>;

  /** Reads the child's work as it is now, without saving it. */
  preview(): Promise<{ base: string; tree: string }>;
  /** Saves the child's work as a commit and a patch. Returns `undefined` if the last capture already holds all of it. */
  capture(patchPath: string, options: { hasChildRun: boolean }): Promise<Capture | undefined>;
  /** Merges the work onto a newer commit, and captures the result. */
  move(phase: WorktreePhase & { state: "moving" }, patchPath: string): Promise<MoveResult>;

  /** Saves the files of an unfinished move as they are, because they cannot be captured. */
  saveUnmoved(): Promise<void>;
  /** Lists the ignored files that the child has made and that cannot be rebuilt. */
  findIgnoredWork(): Promise<IgnoredWork>;
  /** Describes work that no capture holds, such as changes that are only staged. */
  findHiddenWork(): Promise<string | undefined>;
  /** Removes the worktree without checking what it holds. */
  remove(): Promise<void>;
}

export interface MoveResult {
  capture?: Capture;
  setupFiles?: SetupFiles;
  notices: string[];
}

export interface IgnoredWork {
  paths: string[];
  moveTo(folder: string): Promise<void>;
}
