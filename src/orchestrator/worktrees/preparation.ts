import { mkdir } from "node:fs/promises";
import { maskFor } from "../../base/secrets.ts";
import { type Scope, scopeOf } from "../../config/settings.ts";
import type { Environment } from "../../platform/environment.ts";
import { contentsIn } from "../domain/worktree-phase.ts";
import { setupCommand, setupDigest } from "../git/worktree-setup.ts";
import type { Command, CommandEnd } from "../ports/executor.ts";
import type { Workspace, WorktreeSettings } from "../ports/workspace.ts";
import type { Handoff } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import { logOf } from "../storage/layout.ts";
import { outputTail } from "../storage/logs.ts";
import type { SetupFiles, WorktreePresence } from "../storage/schemas/entries.ts";

/** A retry passes its own `scope`, because its settings may differ from those of the first run. */
interface PrepareRequest {
  environment: () => Promise<Environment>;
  signal: AbortSignal;
  scope?: Scope;
}

/** This value replaces the digest of the set-up settings in the journal while the set-up runs again. */
const setupUnderWay = "under way";

/** Creates a worktree and sets it up. Only the worktree manager calls this class, one step at a time. */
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

  async create(workspace: Workspace, { signal, scope }: PrepareRequest): Promise<void> {
    const { run, child, worktree } = this.handoff;
    if (worktree.isExpired) throw new Error("the handoff has expired. Run the task again.");

    const [settings] = await Promise.all([this.settingsIn(workspace, scope), workspace.checkIsOurs()]);
    this.mark({ presence: "partial" });
    await this.services.executor.forgetCommand(this.command, signal);
    const { tree, notices } = await workspace.create(this.services.project.root);
    for (const notice of notices) run.note(notice);
    await mkdir(child.plan.cwd, { recursive: true });

    if (settings.skipsHook)
      run.note(
        'The post-checkout hook did not run in the worktrees, because the project is not trusted. To run it, use "--approve" or enter /trust in pi.',
      );
    if (!settings.setup && !settings.copy?.length && !settings.hooks) return this.mark({ presence: "ready" });

    await workspace.copyIgnored(settings.copy);
    this.mark({ presence: "bare", setupFiles: { before: tree, after: tree, ignored: [] } });
  }

  /** Runs the set-up command. If a crash ends the command, the worktree is marked to be created again. */
  async setUp(
    workspace: Workspace,
    { before }: SetupFiles,
    { environment, signal, scope }: PrepareRequest,
  ): Promise<void> {
    const [settings, env] = await Promise.all([this.settingsIn(workspace, scope), environment()]);
    const end = await this.runCommand(settings, env, signal);
    if (end.type !== "succeeded") await this.abandon();
    if (end.type === "failed") throw await this.setupError(settings, end.cause, env);
    if (end.type === "lost") return;

    const setupFiles = await workspace.listSetupFiles(before);
    this.mark({ presence: "ready", setupFiles, setup: setupDigest(settings) });
  }

  /** Repeats the set-up if its settings have changed. The worktree holds work, so it stays `ready` even on failure. */
  async setUpAgain(
    workspace: Workspace,
    { environment, signal, scope }: PrepareRequest,
    save: () => Promise<void>,
  ): Promise<void> {
    const { worktree } = this.handoff;
    const { closing, executor } = this.services;
    const settings = await this.settingsIn(workspace, scope);
    const [setup, contents] = [setupDigest(settings), contentsIn(worktree.phase)];
    if (setup === undefined || setup === contents?.setup) return;

    // If an earlier host began this set-up, that host captured the files, and set-up may have changed them since.
    if (contents?.setup !== setupUnderWay) {
      await save();
      this.mark({ presence: "ready", setupFiles: contents?.setupFiles, setup: setupUnderWay });
    }
    await executor.forgetCommand(this.command, closing);

    const env = await environment();
    let hasSucceeded = false;
    try {
      await workspace.copyIgnored(settings.copy);
      const end = await this.runCommand(settings, env, signal);
      hasSucceeded = end.type === "succeeded";
      if (end.type !== "succeeded")
        throw await this.setupError(settings, end.type === "failed" ? end.cause : "was lost", env);
    } finally {
      // The files that the command made stay out of the handoff, even if the command did not finish.
      if (!hasSucceeded) await executor.endProcesses({ owners: [this.command.owner] }, closing);
      const setupFiles = await workspace
        .withSignal(closing)
        .listSetupFiles(worktree.captures.at(-1)?.tree ?? worktree.base);
      this.mark({ presence: "ready", setupFiles, setup: hasSucceeded ? setup : undefined });
    }
  }

  async abandon(): Promise<void> {
    await this.services.executor.endProcesses({ owners: [this.command.owner] }, this.services.closing);
    this.mark({ presence: "partial" });
  }

  mark(change: { presence: WorktreePresence; setupFiles?: SetupFiles; setup?: string }): void {
    const { run, child } = this.handoff;
    run.record({ type: "worktree.changed", key: child.plan.key, ...change });
  }

  private settingsIn(workspace: Workspace, scope: Scope | undefined): ReturnType<Workspace["readSetup"]> {
    return workspace.readSetup(scope ?? scopeOf(this.services.project, this.handoff.run.state.spec));
  }

  private async runCommand(
    settings: WorktreeSettings,
    env: Environment,
    signal: AbortSignal,
  ): Promise<CommandEnd> {
    const { source, path } = this.handoff.worktree;
    const command = setupCommand(settings, source, { ...this.command, cwd: path, env });
    return command ? this.services.executor.runCommand(command, signal) : { type: "succeeded" };
  }

  private async setupError(
    { setup, hooks }: WorktreeSettings,
    cause: string,
    env: Environment,
  ): Promise<Error> {
    const log = logOf(this.command.stem);
    const culprit = [setup && "lanes.worktree.setup", hooks && "the post-checkout hook"]
      .filter(Boolean)
      .join(" or ");
    const advice = `Fix ${culprit}, then retry. The output is in ${log}`;
    return new Error(
      `the set-up command ${cause}. ${advice}\n${await outputTail(log, 1000, maskFor(env))}`.trim(),
    );
  }
}
