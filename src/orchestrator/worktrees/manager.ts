import { existsSync } from "node:fs";
import PQueue from "p-queue";
import { isHiddenHandoff } from "../../api/handoffs.ts";
import { isStoreFailure, LanesError, messageOf } from "../../base/errors.ts";
import { nameSome } from "../../base/text.ts";
import type { Scope } from "../../config/settings.ts";
import type { Environment } from "../../platform/environment.ts";
import { type Child, currentAttempt, ownerOf } from "../domain/state.ts";
import {
  contentsIn,
  decideWorktree,
  type WorktreeAction,
  type WorktreeGoal,
  type WorktreePhase,
} from "../domain/worktree-phase.ts";
import {
  currentBase,
  handoffStatus,
  isDecided,
  isRunning,
  latestTree,
  uncarriedOf,
  type Worktree,
} from "../domain/worktree-state.ts";
import type { Workspace } from "../ports/workspace.ts";
import type { Handoff, Run } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import { logOf } from "../storage/layout.ts";
import type { ChildAddress } from "../storage/schemas/plans.ts";
import { Preparation } from "./preparation.ts";

type Decision = { action: WorktreeAction; cause: string };

const managers = new WeakMap<Worktree, WorktreeManager>();

/** Returns the only manager of a worktree. All actions on the worktree go through that manager. */
export function managerOf(services: Services, handoff: Handoff): WorktreeManager {
  const manager = managers.get(handoff.worktree) ?? new WorktreeManager(services, handoff);
  managers.set(handoff.worktree, manager);
  return manager;
}

/** Creates, captures and removes a worktree, one step at a time. Each step is recorded first and is safe to repeat. */
export class WorktreeManager {
  private readonly services: Services;
  private readonly run: Run;
  private readonly child: Child;
  private readonly worktree: Worktree;
  private readonly preparation: Preparation;
  private readonly queue = new PQueue({ concurrency: 1 });
  private hasTakenOver: boolean;

  constructor(services: Services, handoff: Handoff) {
    this.services = services;
    this.run = handoff.run;
    this.child = handoff.child;
    this.worktree = handoff.worktree;
    this.preparation = new Preparation(services, handoff);
    this.hasTakenOver = handoff.run.state.startedAt >= services.startedAt;
  }

  /**
   * Resolves when the child or the user can work in the worktree. A retry passes its own `scope`, and the set-up then
   * runs again if its settings have changed.
   */
  prepare(environment: () => Promise<Environment>, signal: AbortSignal, scope?: Scope): Promise<void> {
    const { preparation, worktree } = this;
    const request = { environment, signal, scope };

    return this.enqueue(async (workspace) => {
      const abortable = workspace.withSignal(signal);
      try {
        let { action, cause } = await this.decide("work", workspace);
        if (action === "none" && scope)
          await preparation.setUpAgain(abortable, request, () => this.save(abortable));

        for (; action !== "none"; action = decideWorktree("work", worktree.phase, "confirmed")) {
          const { phase } = worktree;
          if (action === "reportLost")
            throw new Error(
              `${worktree.path} is no longer the worktree (${cause}). Move that folder away, then resume the child.`,
            );
          if (action === "create") await preparation.create(abortable, request);
          else if (phase.state === "settingUp") await preparation.setUp(abortable, phase.setupFiles, request);
          else if (phase.state === "moving") await this.move(workspace, phase);
        }
      } catch (error) {
        if (isStoreFailure(error) || signal.aborted) throw error;
        const what = worktree.phase.state === "moving" ? "merge the checkout into" : "create";
        throw new LanesError("worktree_failed", `Cannot ${what} the worktree: ${messageOf(error)}`, error);
      }
    });
  }

  /** Captures the worktree when a child in it ends. A failure is recorded, and the worktree is then kept. */
  capture(by: ChildAddress): Promise<void> {
    return this.enqueue((workspace) => this.captureFor("capture", workspace, by));
  }

  /** Captures edits that were made after the child ended, and retries a capture that failed. */
  refresh(): Promise<void> {
    return this.enqueue(async (workspace) => {
      if (!isRunning(this.child, this.worktree)) await this.captureFor("refresh", workspace);
    });
  }

  /** Returns the current files as a tree, and the commit that they are based on. Records nothing. */
  async preview(): Promise<{ base: string; tree: string }> {
    const { run, worktree } = this;
    const workspace = this.services.openWorkspace(worktree, { env: run.root.gitEnvironment });
    const base = currentBase(worktree);
    if ((await this.decide("refresh", workspace)).action !== "capture")
      return { base, tree: latestTree(worktree) ?? base };

    return workspace.preview();
  }

  /** Removes the worktree if its handoff is decided and no work would be lost. Otherwise records why it stays. */
  async release(): Promise<void> {
    const { run, child, worktree } = this;

    const reason = await this.removeIf(() => isDecided(child, worktree));
    if (reason && reason !== worktree.keptBecause)
      run.record({ type: "worktree.kept", key: child.plan.key, reason });
  }

  /** Removes the worktree if `isDue` holds before and after a new capture. Returns the reason if it stays anyway. */
  removeIf(isDue: () => boolean): Promise<string | undefined> {
    return this.enqueue(async (workspace) => {
      if (this.worktree.phase.state === "absent" || !this.isIdle()) return undefined;

      try {
        return await this.removeIfSaved(workspace, isDue);
      } catch (error) {
        if (isStoreFailure(error)) throw error;
        return messageOf(error);
      }
    });
  }

  private async decide(goal: WorktreeGoal, workspace: Workspace): Promise<Decision> {
    const { finding, cause } = await workspace.inspect();
    return { action: decideWorktree(goal, this.worktree.phase, finding), cause };
  }

  private async captureFor(
    goal: "capture" | "refresh",
    workspace: Workspace,
    by?: ChildAddress,
  ): Promise<void> {
    const { run, child, worktree } = this;
    try {
      const { action, cause } = await this.decide(goal, workspace);
      if (action === "abandonSetup") await this.preparation.abandon();
      if (action === "reportLost") throw new Error(notTheWorktree(cause));
      const hasChildRun = goal === "capture" || worktree.captureFailure !== undefined;
      if (action === "capture") await this.save(workspace, hasChildRun, by);
    } catch (error) {
      this.services.closing.throwIfAborted();
      if (isStoreFailure(error)) throw error;

      const revision = worktree.captures.length;
      const earlier =
        revision > 0 ? ` Revision ${revision} is safe. Use --revision ${revision} to select it.` : "";
      const reason = `The capture failed: ${messageOf(error)}. Nothing was removed from ${worktree.path}.${earlier}`;
      if (reason !== worktree.captureFailure)
        run.record({ type: "handoff.failed", key: child.plan.key, reason });
    }
  }

  /** Moves the worktree to `onto` and captures it. Only this method or a removal ends the `moving` state. */
  private async move(workspace: Workspace, phase: WorktreePhase & { state: "moving" }): Promise<void> {
    const { capture, setupFiles, notices } = await workspace.move(phase, this.nextPatchPath);
    for (const notice of notices) this.run.note(notice);
    this.run.record({ type: "handoff.captured", key: this.child.plan.key, capture, setupFiles });
  }

  private async save(workspace: Workspace, hasChildRun = false, by?: ChildAddress): Promise<void> {
    const { run, child, worktree } = this;
    const capture = await workspace.capture(this.nextPatchPath, { hasChildRun });
    // A conflict may have been sent back meanwhile. This entry would then wrongly mark the move as finished.
    if (worktree.phase.state === "ready" && (capture || worktree.captureFailure))
      run.record({ type: "handoff.captured", key: child.plan.key, capture, by });
  }

  private get nextPatchPath(): string {
    return this.run.layout.patch(this.child.plan, this.worktree.captures.length + 1);
  }

  private async removeIfSaved(workspace: Workspace, isDue: () => boolean): Promise<string | undefined> {
    const { services, run, child, worktree, preparation } = this;
    if (contentsIn(worktree.phase) && !isDue()) return undefined;
    await workspace.checkIsOurs();

    if (existsSync(logOf(preparation.command.stem)))
      await services.executor.endProcesses({ owners: [preparation.command.owner] }, services.closing);
    const owners = child.attempts.map((attempt) => ownerOf(child, attempt));
    if (await services.executor.hasProcesses({ owners }))
      return "a process that the child started is still running";

    const { action, cause } = await this.decide("remove", workspace);
    if (action === "reportLost") return notTheWorktree(cause);
    if (action === "keepUnmoved") {
      if (!isHiddenHandoff(handoffStatus(child, worktree)))
        return "the merge with the checkout is unfinished, so edits in the worktree are not captured. Discard the handoff to remove the worktree";
      await workspace.saveUnmoved();
    }
    if (action === "capture") {
      const revision = worktree.captures.length;
      await this.save(workspace);
      if (!isDue()) return worktree.captures.length > revision ? editedSince : undefined;

      const { paths: ignored, moveTo } = await workspace.findIgnoredWork();
      const reason = await this.findReasonToKeep(workspace, ignored);
      if (reason || !this.isIdle()) return reason;
      await moveTo(run.layout.ignored(child.plan));
      if (ignored.length > 0)
        run.record({ type: "worktree.salvaged", key: child.plan.key, names: nameSome(ignored, 3) });
    }

    preparation.mark({ presence: "partial" });
    await workspace.remove();
    preparation.mark({ presence: "absent" });
    return undefined;
  }

  private async findReasonToKeep(workspace: Workspace, ignored: string[]): Promise<string | undefined> {
    const capture = this.worktree.captures.at(-1);
    if (capture && uncarriedOf(capture).length > 0)
      return "the worktree holds work that the patch cannot carry";
    if (handoffStatus(this.child, this.worktree) !== "empty") return undefined;

    if (ignored.length > 0) return `the worktree holds ignored files (${nameSome(ignored, 3)})`;
    return workspace.findHiddenWork();
  }

  /** Returns whether nothing can still use the worktree. While the run is live, a later step might. */
  private isIdle(): boolean {
    const { run, child } = this;
    const isLeased = [...this.worktree.leases.values()].some(({ state }) => state !== "gone");
    return (
      run.state.ending !== undefined && child.phase.state === "settled" && !currentAttempt(child) && !isLeased
    );
  }

  private enqueue<Value>(step: (workspace: Workspace) => Promise<Value>): Promise<Value> {
    return this.queue.add(async () => {
      const { closing, executor, openWorkspace } = this.services;
      const owner = `${this.child.plan.id}.worktree`;

      // A host that died may have left git running in this worktree.
      if (!this.hasTakenOver) await executor.endProcesses({ owners: [owner] }, closing);
      this.hasTakenOver = true;
      return step(
        openWorkspace(this.worktree, { env: this.run.root.gitEnvironment, owner, signal: closing }),
      );
    });
  }
}

const editedSince = "the worktree was edited since its last capture, so it has been captured again";
const notTheWorktree = (cause: string): string => `git no longer recognizes the worktree: ${cause}`;
