import { mkdir } from "node:fs/promises";
import type { Environment } from "../../protocol/params.ts";
import { maskFor } from "../../protocol/secrets.ts";
import { type Scope, scopeOf } from "../agents/settings.ts";
import { type Command, type CommandEnd, forgetCommand, logOf, outputTail, runCommand } from "../command.ts";
import { endProcesses } from "../end-processes.ts";
import type { Services } from "../services.ts";
import type { Furnishing, WorktreePresence } from "../store/entries.ts";
import type { Handoff } from "../store/runs.ts";
import { contentsIn } from "../store/worktree-phase.ts";
import { makeWorktree } from "./allocation.ts";
import {
  copyIgnored,
  readSetup,
  setupCommand,
  setupDigest,
  takeStock,
  type WorktreeSettings,
} from "./furnishing.ts";
import type { Git } from "./git.ts";
import { checkIsOurs, worktreeGit } from "./repository.ts";
import { checkOutSubmodules } from "./submodules.ts";

/** Who wants the worktree ready. A retry gives its own `scope`, whose settings may differ from those of the first run. */
export interface Occasion {
  environment: () => Promise<Environment>;
  signal: AbortSignal;
  scope?: Scope;
}

/** It stands in for the digest of the set-up settings while they run again. */
const setupUnderWay = "under way";

/** Makes a worktree and sets it up. Only the worktree's keeper calls it, one step at a time. */
export class Preparation {
  readonly command: Pick<Command, "stem" | "owner">;
  private readonly services: Services;
  private readonly handoff: Handoff;

  constructor(services: Services, handoff: Handoff) {
    const { run, child } = handoff;
    this.services = services;
    this.handoff = handoff;
    this.command = { stem: run.layout.setup(child.plan), owner: `${child.plan.id}.setup` };
  }

  async create(git: Git, { signal, scope }: Occasion): Promise<void> {
    const { run, child, worktree } = this.handoff;
    if (worktree.isExpired) throw new Error("its handoff is past its retention. Run the task again.");

    const [settings] = await Promise.all([this.settingsIn(git, scope), checkIsOurs(worktree)]);
    this.mark({ presence: "partial" });
    await forgetCommand(this.command, signal);
    const tree = await makeWorktree(git, worktree, this.services.project.root);
    await this.updateSubmodules(git, tree);
    await mkdir(child.plan.cwd, { recursive: true });

    if (settings.skipsHook)
      run.note(
        'The post-checkout hook did not run in the worktrees, because the project is not trusted. To run it, use "--approve" or enter /trust in pi.',
      );
    if (!settings.setup && !settings.copy?.length && !settings.hooks) return this.mark({ presence: "ready" });

    await copyIgnored(git, worktree.path, settings.copy);
    this.mark({ presence: "bare", furnishing: { before: tree, after: tree, ignored: [] } });
  }

  /** A command that a crash has taken leaves the worktree to be made again. */
  async setUp(git: Git, { before }: Furnishing, { environment, signal, scope }: Occasion): Promise<void> {
    const { worktree } = this.handoff;
    const [settings, env] = await Promise.all([this.settingsIn(git, scope), environment()]);
    const end = await this.runCommand(settings, env, signal);
    if (end.type !== "succeeded") await this.abandon();
    if (end.type === "failed") throw await this.errorOf(settings, end.cause, env);
    if (end.type === "lost") return;

    const furnishing = await takeStock(worktreeGit(git, worktree), worktree, before);
    this.mark({ presence: "ready", furnishing, setup: setupDigest(settings) });
  }

  /** Does nothing unless the settings have changed. The worktree holds work, so it stays `ready` whatever happens. */
  async setUpAgain(
    git: Git,
    { environment, signal, scope }: Occasion,
    save: () => Promise<void>,
  ): Promise<void> {
    const { worktree } = this.handoff;
    const { closing } = this.services;
    const settings = await this.settingsIn(git, scope);
    const [setup, contents] = [setupDigest(settings), contentsIn(worktree.phase)];
    if (setup === undefined || setup === contents?.setup) return;

    // If an earlier host had begun this, the files are no longer the child's alone, and were captured before.
    if (contents?.setup !== setupUnderWay) {
      await save();
      this.mark({ presence: "ready", furnishing: contents?.furnishing, setup: setupUnderWay });
    }
    await forgetCommand(this.command, closing);

    const env = await environment();
    let hasSucceeded = false;
    try {
      await copyIgnored(git, worktree.path, settings.copy);
      const end = await this.runCommand(settings, env, signal);
      hasSucceeded = end.type === "succeeded";
      if (end.type !== "succeeded")
        throw await this.errorOf(settings, end.type === "failed" ? end.cause : "was lost", env);
    } finally {
      // What the command has made, even in part, stays out of the handoff.
      if (!hasSucceeded) await endProcesses({ owners: [this.command.owner] }, closing);
      const own = worktreeGit(git.with({ signal: closing }), worktree);
      const furnishing = await takeStock(own, worktree, worktree.captures.at(-1)?.tree ?? worktree.base);
      this.mark({ presence: "ready", furnishing, setup: hasSucceeded ? setup : undefined });
    }
  }

  async abandon(): Promise<void> {
    await endProcesses({ owners: [this.command.owner] }, this.services.closing);
    this.mark({ presence: "partial" });
  }

  async updateSubmodules(source: Git, tree: string): Promise<void> {
    const { run, worktree } = this.handoff;
    for (const problem of await checkOutSubmodules(source, worktreeGit(source, worktree), tree))
      run.note(problem);
  }

  mark(change: { presence: WorktreePresence; furnishing?: Furnishing; setup?: string }): void {
    const { run, child } = this.handoff;
    run.record({ type: "worktree.changed", key: child.plan.key, ...change });
  }

  private settingsIn(git: Git, scope: Scope | undefined): ReturnType<typeof readSetup> {
    const { run, worktree } = this.handoff;
    return readSetup(git, scope ?? scopeOf(this.services.project, run.state.spec), worktree.commonDirectory);
  }

  private async runCommand(
    settings: WorktreeSettings,
    env: Environment,
    signal: AbortSignal,
  ): Promise<CommandEnd> {
    const { source, path } = this.handoff.worktree;
    const command = setupCommand(settings, source, { ...this.command, cwd: path, env });
    return command ? runCommand(command, signal) : { type: "succeeded" };
  }

  private async errorOf({ setup, hooks }: WorktreeSettings, cause: string, env: Environment): Promise<Error> {
    const log = logOf(this.command.stem);
    const culprit = [setup && "lanes.worktree.setup", hooks && "the post-checkout hook"]
      .filter(Boolean)
      .join(" or ");
    const advice = `Fix ${culprit}, then retry. Its output is in ${log}`;
    return new Error(
      `its set-up command ${cause}. ${advice}\n${await outputTail(log, 1000, maskFor(env))}`.trim(),
    );
  }
}
