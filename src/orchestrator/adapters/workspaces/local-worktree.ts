import type { Scope } from "../../../config/settings.ts";
import type { WorktreePhase } from "../../domain/worktree-phase.ts";
import type { Worktree } from "../../domain/worktree-state.ts";
import { Git } from "../../git/git.ts";
import { textOf } from "../../git/names.ts";
import { checkIsOurs, findFolder, pin, worktreeGit } from "../../git/repository.ts";
import { checkOutSubmodules } from "../../git/submodules.ts";
import { copyIgnored, readSetup } from "../../git/worktree-setup.ts";
import type { IgnoredWork, MoveResult, Workspace, WorkspaceOptions } from "../../ports/workspace.ts";
import type { Capture, SetupFiles } from "../../storage/schemas/entries.ts";
import { makeWorktree, removeWorktree } from "./allocation.ts";
import { captureWorktree, listSetupFiles, readWork } from "./capture.ts";
import { readHeadMoves } from "./history.ts";
import { findHiddenWork, ignoredWork, moveAside } from "./leftovers.ts";
import { moveWorktree } from "./move.ts";
import { findOwnWork } from "./own-work.ts";

/** A git worktree on this machine, which shares the repository of the user's checkout. */
export class LocalWorktree implements Workspace {
  private readonly worktree: Worktree;
  private readonly options: WorkspaceOptions;
  /** Runs git in the user's checkout. */
  private readonly source: Git;

  constructor(worktree: Worktree, options: WorkspaceOptions) {
    this.worktree = worktree;
    this.options = options;
    this.source = new Git({ cwd: worktree.source, ...options });
  }

  withSignal(signal: AbortSignal): Workspace {
    return new LocalWorktree(this.worktree, { ...this.options, signal });
  }

  inspect(): ReturnType<Workspace["inspect"]> {
    return findFolder(this.source, this.worktree);
  }

  checkIsOurs(): Promise<void> {
    return checkIsOurs(this.worktree);
  }

  readSetup(scope: Scope): ReturnType<Workspace["readSetup"]> {
    return readSetup(this.source, scope, this.worktree.commonDirectory);
  }

  async create(projectRoot: string): ReturnType<Workspace["create"]> {
    const tree = await makeWorktree(this.source, this.worktree, projectRoot);
    return { tree, notices: await checkOutSubmodules(this.source, this.git, tree) };
  }

  copyIgnored(patterns: string[] | undefined): Promise<void> {
    return copyIgnored(this.source, this.worktree.path, patterns);
  }

  listSetupFiles(before: string): Promise<SetupFiles> {
    return listSetupFiles(this.git, this.worktree, before);
  }

  async preview(): ReturnType<Workspace["preview"]> {
    const { git, worktree } = this;
    const [{ tree }, head = worktree.start.head, moves] = await Promise.all([
      readWork(git, worktree),
      git.findCommit("HEAD"),
      readHeadMoves(git),
    ]);
    return { tree, base: (await findOwnWork(git, worktree, { tree, head, moves })).base };
  }

  capture(patchPath: string, options: { hasChildRun: boolean }): Promise<Capture | undefined> {
    return captureWorktree(this.source, this.worktree, patchPath, options);
  }

  async move(phase: WorktreePhase & { state: "moving" }, patchPath: string): Promise<MoveResult> {
    const { source, worktree } = this;
    const { onto: base } = phase;
    const setupFiles = await moveWorktree(source, worktree, base);
    const notices = await checkOutSubmodules(source, this.git, base);

    const moved = { ...worktree, base, start: { base, head: base }, phase: { ...phase, setupFiles } };
    return { capture: await captureWorktree(source, moved, patchPath), setupFiles, notices };
  }

  async saveUnmoved(): Promise<void> {
    const { git, worktree } = this;
    await pin(git, worktree, "unmoved", (await readWork(git, worktree)).tree);
  }

  async findIgnoredWork(): Promise<IgnoredWork> {
    const names = await ignoredWork(this.git, this.worktree);
    return { paths: names.map(textOf), moveTo: (folder) => moveAside(this.worktree, names, folder) };
  }

  findHiddenWork(): Promise<string | undefined> {
    return findHiddenWork(this.git, this.worktree);
  }

  remove(): Promise<void> {
    return removeWorktree(this.source, this.worktree);
  }

  /** Runs git in the worktree. */
  private get git(): Git {
    return worktreeGit(this.source, this.worktree);
  }
}
