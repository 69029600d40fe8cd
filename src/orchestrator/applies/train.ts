import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import type { ApplyStep } from "../../protocol/handoffs.ts";
import type { Environment } from "../../protocol/params.ts";
import { type Command, forgetCommand, logOf, runCommand } from "../command.ts";
import { endProcesses } from "../end-processes.ts";
import type { Services } from "../services.ts";
import type { ApplyRecord } from "../store/entries.ts";
import { applyFolder } from "../store/layout.ts";
import { addWorktree, deleteWorktree } from "../worktrees/allocation.ts";
import { copyIgnored, setupCommand, type WorktreeSettings } from "../worktrees/furnishing.ts";
import { Git } from "../worktrees/git.ts";
import { textOf } from "../worktrees/names.ts";
import { worktreeGit } from "../worktrees/repository.ts";
import { mergePortion, type Portion } from "./merging.ts";

export interface TrainParts {
  services: Services;
  record: ApplyRecord;
  portions: Portion[];
  settings: WorktreeSettings;
  env: Environment;
  /** Commits the record as it stands. */
  save: () => void;
  signal: AbortSignal;
}

/** Tries handoffs in order in a scratch worktree, each on top of those that passed, from where the record says. */
export class Train {
  private readonly parts: TrainParts;
  private readonly plan: NonNullable<ApplyRecord["train"]>;
  private readonly source: Git;
  private readonly owner: string;
  private isScratchSound = false;

  constructor(parts: TrainParts) {
    const { record, signal } = parts;
    this.parts = parts;
    this.plan = record.train as Train["plan"];
    this.owner = `${record.id}.check`;
    this.source = new Git({ cwd: record.source, owner: `${record.id}.git`, signal });
  }

  async run(): Promise<void> {
    const { record, portions, services } = this.parts;
    await endProcesses({ owners: [`${record.id}.git`] }, services.closing);

    for (const [index, step] of record.steps.entries()) {
      if (step.state === "waiting" || step.state === "checking")
        await this.take(step, portions[index] as Portion, index);
    }
  }

  /** Whatever became of the train, nothing of it stays but the output of its checks. */
  async clear(): Promise<void> {
    await endProcesses({ owners: [this.owner] }, this.parts.services.closing);
    await deleteWorktree(this.plan);
  }

  private async take(step: ApplyStep, portion: Portion, index: number): Promise<void> {
    const { tree, conflicts } = await mergePortion(this.source, this.plan.tree, portion);
    if (conflicts.length > 0)
      return this.update(step, { state: "conflict", conflicts: conflicts.map(textOf) });

    const commands = this.commandsFor(index);
    let verdict = step.state === "checking" ? await this.check(step, commands) : undefined;

    // A check that a crash took is run again: it can have changed nothing but the scratch worktree.
    while (!verdict) {
      this.update(step, { state: "waiting" });
      for (const { command } of commands) await forgetCommand(command, this.parts.signal);
      await this.checkOut(tree);
      verdict = await this.check(step, commands);
    }

    await endProcesses({ owners: [this.owner] }, this.parts.signal);
    if (verdict.state === "passed") this.plan.tree = tree;
    this.update(step, verdict);
  }

  /** Set-up runs before every check, since a handoff may have changed the dependencies. */
  private commandsFor(index: number): { name: string; command: Command }[] {
    const { services, record, settings, env } = this.parts;
    const { path, folder } = this.plan;
    const stem = join(applyFolder(services.project.store, record.id), String(index + 1));

    const setup = setupCommand(settings, record.source, {
      cwd: path,
      env,
      owner: this.owner,
      stem: `${stem}-setup`,
    });
    const check = {
      text: record.check as string,
      cwd: join(path, folder),
      env,
      owner: this.owner,
      stem: `${stem}-check`,
    };
    return [
      ...(setup ? [{ name: "the set-up", command: setup }] : []),
      { name: "the check", command: check },
    ];
  }

  private async check(
    step: ApplyStep,
    commands: { name: string; command: Command }[],
  ): Promise<Partial<ApplyStep> | undefined> {
    for (const { name, command } of commands) {
      this.update(step, { state: "checking", logPath: logOf(command.stem) });
      const end = await runCommand(command, this.parts.signal);

      if (end.type === "lost") return undefined;
      if (end.type === "failed") return { state: "failed", reason: `${name} ${end.cause}` };
    }
    return { state: "passed" };
  }

  private async checkOut(tree: string): Promise<void> {
    const { services, settings } = this.parts;
    const { plan, source } = this;
    if (!this.isScratchSound)
      await addWorktree(source, plan, { head: "HEAD", projectRoot: services.project.root });

    // What an earlier check left goes, but for ignored files, which make the next set-up and build quick.
    const git = await worktreeGit(source, plan);
    await git.run("read-tree", "--reset", "-u", tree);
    await git.run("clean", "-ffdq");
    await mkdir(join(plan.path, plan.folder), { recursive: true });

    if (!this.isScratchSound) await copyIgnored(source, plan.path, settings.copy);
    this.isScratchSound = true;
  }

  private update(step: ApplyStep, change: Partial<ApplyStep>): void {
    Object.assign(step, change);
    this.parts.save();
  }
}
