import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import PQueue from "p-queue";
import { LanesError, messageOf } from "../../protocol/errors.ts";
import type { Environment } from "../../protocol/params.ts";
import { maskFor } from "../../protocol/secrets.ts";
import { nameSome } from "../../protocol/wording.ts";
import type { Scope } from "../agents/settings.ts";
import { readWorktreeSettings, scopeOf } from "../agents/settings.ts";
import { ownerOf } from "../children/contact.ts";
import type { CommandEnd } from "../command.ts";
import { type Command, forgetCommand, logOf, outputTail, runCommand } from "../command.ts";
import { endProcesses, hasProcesses } from "../end-processes.ts";
import { isStoreFailure } from "../persevere.ts";
import type { Services } from "../services.ts";
import type { Furnishing, WorktreePresence } from "../store/entries.ts";
import type { ChildAddress } from "../store/plans.ts";
import type { Handoff, Run } from "../store/runs.ts";
import { type Child, openAttempt } from "../store/state.ts";
import { handoffStatus, isAtWork, isDecided, uncarriedOf, type Worktree } from "../store/worktree-state.ts";
import { makeWorktree, removeWorktree } from "./allocation.ts";
import { captureWorktree, readWork } from "./capture.ts";
import { copyIgnored, setupCommand, setupDigest, takeStock, type WorktreeSettings } from "./furnishing.ts";
import { Git } from "./git.ts";
import { ignoredWork, moveAside, workOutOfSight } from "./leftovers.ts";
import { moveWorktree } from "./move.ts";
import { type Name, textOf } from "./names.ts";
import { checkIsOurs, worktreeGit } from "./repository.ts";

const keepers = new WeakMap<Worktree, WorktreeKeeper>();

/** The one keeper of a worktree, through which everyone acts on it. */
export function keeperOf(services: Services, handoff: Handoff): WorktreeKeeper {
  const keeper = keepers.get(handoff.worktree) ?? new WorktreeKeeper(services, handoff);
  keepers.set(handoff.worktree, keeper);
  return keeper;
}

/** Takes a worktree through its life, one step at a time, recording each intent first. Any step can be done again. */
export class WorktreeKeeper {
  private readonly services: Services;
  private readonly run: Run;
  private readonly child: Child;
  private readonly worktree: Worktree;
  private readonly setup: Pick<Command, "stem" | "owner">;
  private readonly turns = new PQueue({ concurrency: 1 });
  private hasTakenOver: boolean;

  constructor(services: Services, { run, child, worktree }: Handoff) {
    this.services = services;
    this.run = run;
    this.child = child;
    this.worktree = worktree;
    this.setup = { stem: run.layout.setup(child.plan), owner: `${child.plan.id}.setup` };
    this.hasTakenOver = run.state.startedAt >= services.startedAt;
  }

  /**
   * Resolves once the child, or the user, can work in it. A retry gives its own `scope`, and the worktree is then set
   * up again if the settings for that have changed.
   */
  prepare(environment: () => Promise<Environment>, signal: AbortSignal, scope?: Scope): Promise<void> {
    return this.inTurn(async (source) => {
      try {
        const git = source.with({ signal });
        if (!this.isThere("ready"))
          await this.furnish(git, await this.settingsIn(scope), environment, signal);
        else if (scope) await this.furnishAgain(git, await this.settingsIn(scope), environment, signal);
        await this.finishMove(source);
      } catch (error) {
        if (isStoreFailure(error) || signal.aborted) throw error;
        throw new LanesError("worktree_failed", `Cannot create the worktree: ${messageOf(error)}`);
      }
    });
  }

  /** As a child that works in it ends. A capture that fails is recorded as such, and keeps the worktree. */
  capture(by: ChildAddress): Promise<void> {
    return this.inTurn(async (git) => {
      if (this.worktree.presence === "bare") await this.abandonSetup();
      if (this.worktree.presence !== "ready") return;

      try {
        await this.finishMove(git);
        await this.save(git, { by });
      } catch (error) {
        if (isStoreFailure(error)) throw error;
        const reason = `The capture failed: ${messageOf(error)}. Nothing was removed from ${this.worktree.path}.`;
        this.run.record({ type: "handoff.failed", key: this.child.plan.key, reason });
      }
    });
  }

  /** Takes in what has been edited since the child ended. If this rejects, the last capture stands. */
  refresh(): Promise<void> {
    return this.inTurn(async (git) => {
      if (!isAtWork(this.child, this.worktree) && this.isThere("ready")) await this.save(git);
    });
  }

  /** The work as it stands this moment, which is not kept. */
  async glance(): Promise<string> {
    const { worktree } = this;
    if (!this.isThere("ready")) return (worktree.captures.at(-1) ?? worktree.seed)?.tree ?? worktree.base;
    return (await readWork(await worktreeGit(new Git({ cwd: worktree.source }), worktree), worktree)).tree;
  }

  /** Removes the worktree if it is due and, checked now, nothing would be lost. Else it says why not. */
  async release(): Promise<void> {
    const { run, child, worktree } = this;

    const reason = await this.removeIf(() => isDecided(child, worktree));
    if (reason && reason !== worktree.keptBecause)
      run.record({ type: "worktree.kept", key: child.plan.key, reason });
  }

  /** `isDue` is asked again after a fresh capture. Gives the reason if the worktree was due and stays. */
  removeIf(isDue: () => boolean): Promise<string | undefined> {
    return this.inTurn(async (git) => {
      if (this.worktree.presence === "absent" || !this.isIdle()) return undefined;

      try {
        return await this.removeIfSaved(git, isDue);
      } catch (error) {
        if (isStoreFailure(error)) throw error;
        return messageOf(error);
      }
    });
  }

  private settingsIn(scope = scopeOf(this.services.project, this.run.state.spec)): Promise<WorktreeSettings> {
    return readWorktreeSettings(scope, this.worktree.source);
  }

  private async furnish(
    git: Git,
    settings: WorktreeSettings,
    environment: () => Promise<Environment>,
    signal: AbortSignal,
  ): Promise<void> {
    const { services, child, worktree } = this;
    if (worktree.isExpired) throw new Error("its handoff is past its retention. Run the task again.");

    if (!this.isThere("bare")) {
      await checkIsOurs(worktree);
      this.mark({ presence: "partial" });
      await forgetCommand(this.setup, signal);
      const tree = await makeWorktree(git, worktree, services.project.root);
      await mkdir(child.plan.cwd, { recursive: true });
      if (!settings.setup && !settings.copy?.length) return this.mark({ presence: "ready" });

      await copyIgnored(git, worktree.path, settings.copy);
      this.mark({ presence: "bare", furnishing: { before: tree, after: tree, ignored: [] } });
    }

    const env = await environment();
    const end = await this.runSetup(settings, env, signal);
    if (end.type !== "succeeded") {
      await this.abandonSetup();
      if (end.type === "lost") return this.furnish(git, settings, environment, signal);
      throw await this.setupError(end.cause, env);
    }

    const { before } = worktree.furnishing as Furnishing;
    const furnishing = await takeStock(await worktreeGit(git, worktree), worktree, before);
    this.mark({ presence: "ready", furnishing, setup: setupDigest(settings) });
  }

  /** The worktree holds a child's work by now, so it stays `ready` whatever becomes of the command. */
  private async furnishAgain(
    git: Git,
    settings: WorktreeSettings,
    environment: () => Promise<Environment>,
    signal: AbortSignal,
  ): Promise<void> {
    const { worktree } = this;
    const setup = setupDigest(settings);
    if (setup === undefined || setup === worktree.setup) return;

    // If an earlier host had begun this, the files are no longer the child's alone, and were captured before.
    if (worktree.setup !== setupUnderWay) {
      await this.save(git);
      this.mark({ presence: "ready", furnishing: worktree.furnishing, setup: setupUnderWay });
    }
    await forgetCommand(this.setup, this.services.closing);

    const env = await environment();
    let hasSucceeded = false;
    try {
      await copyIgnored(git, worktree.path, settings.copy);
      const end = await this.runSetup(settings, env, signal);
      hasSucceeded = end.type === "succeeded";
      if (end.type !== "succeeded")
        throw await this.setupError(end.type === "failed" ? end.cause : "was lost", env);
    } finally {
      // What the command has made, even in part, stays out of the handoff.
      if (!hasSucceeded) await endProcesses({ owners: [this.setup.owner] }, this.services.closing);
      const own = await worktreeGit(git.with({ signal: this.services.closing }), worktree);
      const furnishing = await takeStock(own, worktree, worktree.captures.at(-1)?.tree ?? worktree.base);
      this.mark({ presence: "ready", furnishing, setup: hasSucceeded ? setup : undefined });
    }
  }

  private async runSetup(
    settings: WorktreeSettings,
    env: Environment,
    signal: AbortSignal,
  ): Promise<CommandEnd> {
    const command = setupCommand(settings, this.worktree.source, {
      ...this.setup,
      cwd: this.worktree.path,
      env,
    });
    return command ? runCommand(command, signal) : { type: "succeeded" };
  }

  private async setupError(cause: string, env: Environment): Promise<Error> {
    const log = logOf(this.setup.stem);
    const advice = `Fix lanes.worktree.setup, then retry. Its output is in ${log}`;
    return new Error(
      `its set-up command ${cause}. ${advice}\n${await outputTail(log, 1000, maskFor(env))}`.trim(),
    );
  }

  private async abandonSetup(): Promise<void> {
    await endProcesses({ owners: [this.setup.owner] }, this.services.closing);
    this.mark({ presence: "partial" });
  }

  private async finishMove(git: Git): Promise<void> {
    const { onto } = this.worktree;
    if (!onto) return;

    const furnishing = await moveWorktree(git, this.worktree, onto);
    await this.save(git, { worktree: { ...this.worktree, base: onto, hasMoved: true, furnishing } });
  }

  private async save(
    git: Git,
    { worktree = this.worktree, by }: { worktree?: Worktree; by?: ChildAddress } = {},
  ): Promise<void> {
    const { run, child } = this;
    const capture = await captureWorktree(
      git,
      worktree,
      run.layout.patch(child.plan, worktree.captures.length + 1),
    );
    if (capture || worktree.captureFailure || worktree.onto)
      run.record({
        type: "handoff.captured",
        key: child.plan.key,
        capture,
        by,
        furnishing: worktree.onto ? worktree.furnishing : undefined,
      });
  }

  private async removeIfSaved(source: Git, isDue: () => boolean): Promise<string | undefined> {
    const { services, run, child, worktree } = this;
    if (worktree.presence === "ready" && !isDue()) return undefined;
    await checkIsOurs(worktree);

    if (existsSync(logOf(this.setup.stem)))
      await endProcesses({ owners: [this.setup.owner] }, services.closing);
    if (await hasProcesses({ owners: child.attempts.map((attempt) => ownerOf(child, attempt)) }))
      return "something that its child started is still running";

    if (this.isThere("ready")) {
      const revision = worktree.captures.length;
      await this.save(source);
      if (!isDue()) return worktree.captures.length > revision ? editedSince : undefined;

      const git = await worktreeGit(source, worktree);
      const ignored = await ignoredWork(git, worktree);
      const doubt = await this.doubt(git, ignored);
      if (doubt || !this.isIdle()) return doubt;
      await moveAside(worktree, ignored, run.layout.ignored(child.plan));
      if (ignored.length > 0)
        run.record({
          type: "worktree.salvaged",
          key: child.plan.key,
          names: nameSome(ignored.map(textOf), 3),
        });
    }

    this.mark({ presence: "partial" });
    await removeWorktree(source, worktree);
    this.mark({ presence: "absent" });
    return undefined;
  }

  private async doubt(git: Git, ignored: Name[]): Promise<string | undefined> {
    const capture = this.worktree.captures.at(-1);
    if (capture && uncarriedOf(capture).length > 0) return "it holds work that the patch cannot carry";
    if (handoffStatus(this.child, this.worktree) !== "empty") return undefined;

    if (ignored.length > 0) return `it holds ignored files (${nameSome(ignored.map(textOf), 3)})`;
    return workOutOfSight(git, this.worktree);
  }

  /** A later step of a live run may yet use the worktree. */
  private isIdle(): boolean {
    const { run, child } = this;
    const hasGuest = [...this.worktree.guests.values()].some(({ visit }) => visit !== "gone");
    return (
      run.state.ending !== undefined && child.phase.state === "settled" && !openAttempt(child) && !hasGuest
    );
  }

  private isThere(presence: WorktreePresence): boolean {
    return this.worktree.presence === presence && existsSync(this.worktree.path);
  }

  private mark(change: { presence: WorktreePresence; furnishing?: Furnishing; setup?: string }): void {
    this.run.record({ type: "worktree.changed", key: this.child.plan.key, ...change });
  }

  private inTurn<Value>(step: (source: Git) => Promise<Value>): Promise<Value> {
    return this.turns.add(async () => {
      const { closing } = this.services;
      const owner = `${this.child.plan.id}.worktree`;

      // A host that died may have left git at work here.
      if (!this.hasTakenOver) await endProcesses({ owners: [owner] }, closing);
      this.hasTakenOver = true;
      return step(new Git({ cwd: this.worktree.source, owner, signal: closing }));
    });
  }
}

const editedSince = "it had been edited since its capture, and has been captured again";
/** It stands in for the digest of the set-up settings while they run again. */
const setupUnderWay = "under way";
