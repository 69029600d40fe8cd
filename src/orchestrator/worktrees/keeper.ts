import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { LanesError, messageOf } from "../../protocol/errors.ts";
import { nameSome } from "../../protocol/wording.ts";
import { endProcesses } from "../children/ending.ts";
import { isStoreFailure } from "../persevere.ts";
import type { Services } from "../services.ts";
import type { WorktreePresence } from "../store/entries.ts";
import type { Run } from "../store/runs.ts";
import { type Child, handoffStatus, type Worktree } from "../store/state.ts";
import { ignoredFiles, makeWorktree, removeWorktree } from "./allocation.ts";
import { captureWorktree } from "./capture.ts";
import { Git } from "./git.ts";

/** Takes one child's worktree through its life, recording each intent first. Any step can be done again. */
export class WorktreeKeeper {
  private readonly services: Services;
  private readonly run: Run;
  private readonly child: Child;
  private readonly worktree: Worktree;
  private readonly owner: string;

  constructor(services: Services, run: Run, child: Child, worktree: Worktree) {
    this.services = services;
    this.run = run;
    this.child = child;
    this.worktree = worktree;
    this.owner = `${child.plan.id}.worktree`;
  }

  /** Resolves once the child can work in it. */
  async prepare(signal: AbortSignal): Promise<void> {
    const { worktree, child } = this;
    if (worktree.presence === "ready" && existsSync(worktree.path)) return;

    try {
      const git = (await this.takeOver()).with({ signal });
      this.mark("partial");
      await makeWorktree(git, worktree, this.services.project.root);
      await mkdir(child.plan.cwd, { recursive: true });
      this.mark("ready");
    } catch (error) {
      if (isStoreFailure(error) || signal.aborted) throw error;
      throw new LanesError(
        "git_failed",
        `Cannot create the worktree: ${messageOf(error)}. Mend that, then retry.`,
      );
    }
  }

  /** A capture that fails is recorded as such, and keeps the worktree. */
  async capture(): Promise<void> {
    const { run, child, worktree } = this;
    if (worktree.presence !== "ready") return;

    const { key } = child.plan;
    const patchPath = run.layout.patch(child.plan, worktree.captures.length + 1);
    await this.orRecord(
      async () => {
        const capture = await captureWorktree(await this.takeOver(), worktree, patchPath);
        run.record({ type: "handoff.captured", key, capture });
      },
      (cause) =>
        run.record({
          type: "handoff.failed",
          key,
          reason: `The capture failed: ${cause}. Nothing was removed from ${worktree.path}.`,
        }),
    );
  }

  /** Removes the worktree if, checked now, nothing would be lost. No process of the child may be alive. */
  async release(): Promise<void> {
    const { run, child, worktree } = this;
    if (worktree.presence === "absent" || !this.isExpendable()) return;

    const keep = (reason: string): void =>
      run.record({ type: "worktree.kept", key: child.plan.key, reason: `The worktree was kept: ${reason}.` });

    await this.orRecord(async () => {
      const git = await this.takeOver();

      if (worktree.presence === "ready") {
        await this.capture();
        if (!this.isExpendable()) return;

        const ignored = await ignoredFiles(git, worktree);
        if (ignored.length > 0) return keep(`it holds ignored files (${nameSome(ignored, 3)})`);
        this.mark("partial");
      }

      await removeWorktree(git, worktree);
      this.mark("absent");
    }, keep);
  }

  private isExpendable(): boolean {
    return this.worktree.presence === "partial" || handoffStatus(this.child, this.worktree) === "empty";
  }

  /** A host that died may have left git at work here. */
  private async takeOver(): Promise<Git> {
    const { closing, startedAt } = this.services;
    if (this.run.state.startedAt < startedAt) await endProcesses({ owners: [this.owner] }, closing);
    return new Git({ cwd: this.worktree.source, owner: this.owner, signal: closing });
  }

  private mark(presence: WorktreePresence): void {
    this.run.record({ type: "worktree.changed", key: this.child.plan.key, presence });
  }

  private async orRecord(step: () => Promise<void>, onFailure: (cause: string) => void): Promise<void> {
    try {
      await step();
    } catch (error) {
      if (isStoreFailure(error)) throw error;
      onFailure(messageOf(error));
    }
  }
}
