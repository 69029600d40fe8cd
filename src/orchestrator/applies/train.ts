import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { basename, join, normalize } from "node:path";
import type { ApplyStep } from "../../api/handoffs.ts";
import { scopeOf } from "../../config/settings.ts";
import type { Environment } from "../../platform/environment.ts";
import { trainOf } from "../domain/apply-state.ts";
import { Git } from "../git/git.ts";
import { mergeTrees, namesBetween } from "../git/merge.ts";
import { textOf } from "../git/names.ts";
import {
  addWorktree,
  deleteRefs,
  deleteWorktree,
  pin,
  type RefOwner,
  worktreeGit,
} from "../git/repository.ts";
import { checkOutSubmodules } from "../git/submodules.ts";
import { coveredBy, readWorkingTree } from "../git/tree.ts";
import { copyIgnored, readSetup, setupCommand } from "../git/worktree-setup.ts";
import type { Command } from "../ports/executor.ts";
import type { WorktreeSettings } from "../ports/workspace.ts";
import type { Runs } from "../state/runs.ts";
import type { Services } from "../state/services.ts";
import { applyFolder, logOf } from "../storage/layout.ts";
import type { TrainPlan } from "../storage/schemas/applies.ts";
import type { SetupFiles } from "../storage/schemas/entries.ts";
import type { Apply } from "./apply.ts";
import { mergeSelection, type Selection } from "./merging.ts";
import { selectionsOf } from "./writer.ts";

interface TrainParts {
  services: Services;
  runs: Runs;
  apply: Apply;
  env: Environment;
  signal: AbortSignal;
}

type StepResult = Pick<ApplyStep, "state" | "reason">;

/**
 * Checks handoffs in order in a scratch worktree, each on top of those that passed. Progress is saved in the apply's
 * record, so a new host continues at the first unfinished step.
 */
export class Train {
  private readonly parts: TrainParts;
  private readonly source: Git;
  /** Marks the processes of the set-up and the check. See `Command.owner`. */
  private readonly owner: string;
  private settings: WorktreeSettings = {};
  /** What set-up changed in the scratch worktree. This is absent until this host has set up a worktree. */
  private setupFiles: SetupFiles | undefined;

  constructor(parts: TrainParts) {
    const { env, signal } = parts;
    const { record } = parts.apply;
    this.parts = parts;
    this.owner = `${record.id}.check`;
    this.source = new Git({ cwd: record.source, owner: `${record.id}.git`, env, signal });
  }

  async run(): Promise<void> {
    const { services, runs, apply, signal } = this.parts;
    const { id, steps } = apply.record;
    const scope = scopeOf(services.project, runs.get(steps[0]?.run ?? "").state.spec);

    try {
      // This changes no step. It saves the record, so that clients see the train and a later host can clean it up.
      apply.commit({ type: "progressed", steps, tree: this.plan.tree });
      await services.executor.endProcesses({ owners: [`${id}.git`] }, services.closing);
      this.settings = await readSetup(this.source, scope, this.plan.commonDirectory);
      await pin(this.source, this.refs, "start", this.plan.tree);

      for (const [index, selection] of selectionsOf(runs, steps).entries())
        if (["waiting", "checking"].includes(steps[index]?.state ?? ""))
          await this.checkStep(index, selection);
    } finally {
      // If the train was cancelled, the `clearTrain` action cleans up instead.
      if (!signal.aborted) await this.clear();
    }
    apply.commit({ type: "checked" });
  }

  /** Removes the train's processes, worktree and refs. Only the output of its checks stays. */
  async clear(): Promise<void> {
    const { services, apply } = this.parts;
    const { closing, executor } = services;
    if (!trainOf(apply.record)) return;

    await executor.endProcesses({ owners: [this.owner, `${apply.record.id}.git`] }, closing);
    await deleteWorktree(this.plan);
    // A leftover ref costs only a little disk space, so a failure here does not fail the train.
    await deleteRefs(this.source.with({ signal: closing }), this.refs).catch(() => closing.throwIfAborted());
  }

  /** The plan's `tree` grows: it holds the checkout and every handoff that has passed so far. */
  private get plan(): TrainPlan {
    return trainOf(this.parts.apply.record) as TrainPlan;
  }

  private get refs(): RefOwner {
    const { commonDirectory } = this.plan;
    return { commonDirectory, branch: `pi-lanes/train-${this.parts.apply.record.id}` };
  }

  private async checkStep(index: number, selection: Selection): Promise<void> {
    const { tree, conflicts } = await mergeSelection(this.source, this.plan.tree, selection);
    if (conflicts.length > 0)
      return this.update(index, { state: "conflict", conflicts: conflicts.map(textOf) });
    await pin(this.source, this.refs, String(index + 1), tree);

    const wasUnderWay = this.parts.apply.record.steps[index]?.state === "checking";
    let result = wasUnderWay ? await this.rejoin(index) : await this.checkWithEarlierSetup(index, tree);
    // A check that a crash interrupted runs again. That is safe because it ran in the scratch worktree.
    while (!result) result = await this.checkInNewWorktree(index, tree);

    await this.parts.services.executor.endProcesses({ owners: [this.owner] }, this.parts.signal);
    this.update(index, result, result.state === "passed" ? tree : undefined);
  }

  /** Waits for the commands that an earlier host started. */
  private async rejoin(index: number): Promise<StepResult | undefined> {
    const setup = this.setupFor(index);
    if (!setup || !existsSync(logOf(setup.stem))) return this.ignoreStaleFailure(await this.runCheck(index));

    const result = await this.runCommand("the set-up", index, setup);
    return result?.state === "passed" ? this.runCheck(index) : result;
  }

  /** Runs the check in the existing worktree. Returns `undefined` if the handoff needs its own set-up. */
  private async checkWithEarlierSetup(index: number, tree: string): Promise<StepResult | undefined> {
    const { setupFiles, source, settings } = this;
    if (!setupFiles) return undefined;

    const { before, after } = setupFiles;
    const changed = (await namesBetween(source, before, tree)).map(textOf);
    const merged = await mergeTrees(source, { base: before, ours: after, theirs: tree });
    const affectsSetup = this.setupFor(index) && changed.some((path) => feedsSetup(path, settings.setup));
    if (merged.conflicts.length > 0 || affectsSetup) return undefined;

    await this.checkOut(merged.tree);
    return this.ignoreStaleFailure(await this.runCheck(index));
  }

  /** Returns `undefined` for a failure if the project has a set-up, so that the check is repeated after a new one. */
  private ignoreStaleFailure(result: StepResult | undefined): StepResult | undefined {
    const hasSetup = this.settings.setup || this.settings.hooks;
    return result?.state === "failed" && hasSetup ? undefined : result;
  }

  /** Runs the set-up and the check in a new worktree, because the set-up may not be safe to run twice. */
  private async checkInNewWorktree(index: number, tree: string): Promise<StepResult | undefined> {
    const { services, signal } = this.parts;
    const { plan, source, settings } = this;
    const [setup, check] = [this.setupFor(index), this.checkFor(index)];

    this.setupFiles = undefined;
    this.update(index, { state: "waiting" });
    for (const command of [setup, check]) if (command) await services.executor.forgetCommand(command, signal);
    await addWorktree(source, plan, { head: "HEAD", projectRoot: services.project.root });
    await this.checkOut(tree);
    await copyIgnored(source, plan.path, settings.copy);

    let after = tree;
    if (setup) {
      const result = await this.runCommand("the set-up", index, setup);
      if (result?.state !== "passed") return result;
      after = (await readWorkingTree(worktreeGit(source, plan))).tree;
      await pin(source, this.refs, "setup", after);
    }
    this.setupFiles = { before: tree, after, ignored: [] };
    return this.runCheck(index);
  }

  /** Checks out a tree, and removes what an earlier check left. Ignored files stay, to speed up the next build. */
  private async checkOut(tree: string): Promise<void> {
    const git = worktreeGit(this.source, this.plan);
    await git.run("read-tree", "--reset", "-u", tree);
    await git.run("clean", "-ffdq");
    for (const problem of await checkOutSubmodules(this.source, git, tree)) this.parts.services.log(problem);
    await mkdir(join(this.plan.path, this.plan.folder), { recursive: true });
  }

  private setupFor(index: number): Command | undefined {
    const { apply, env } = this.parts;
    const where = { cwd: this.plan.path, env, owner: this.owner, stem: this.stemOf(index, "setup") };
    return setupCommand(this.settings, apply.record.source, where);
  }

  private checkFor(index: number): Command {
    const { apply, env } = this.parts;
    const cwd = join(this.plan.path, this.plan.folder);
    const text = apply.record.check as string;
    return { text, cwd, env, owner: this.owner, stem: this.stemOf(index, "check") };
  }

  private stemOf(index: number, name: string): string {
    const { services, apply } = this.parts;
    return join(applyFolder(services.project.store, apply.record.id), `${index + 1}-${name}`);
  }

  private runCheck(index: number): Promise<StepResult | undefined> {
    return this.runCommand("the check", index, this.checkFor(index));
  }

  /** Runs the set-up or the check, and uses `name` to describe a failure. Returns `undefined` if a crash ended the command. */
  private async runCommand(name: string, index: number, command: Command): Promise<StepResult | undefined> {
    this.update(index, { state: "checking", logPath: logOf(command.stem) });
    const end = await this.parts.services.executor.runCommand(command, this.parts.signal);

    if (end.type === "lost") return undefined;
    return end.type === "failed" ? { state: "failed", reason: `${name} ${end.cause}` } : { state: "passed" };
  }

  private update(index: number, change: Partial<ApplyStep>, tree = this.plan.tree): void {
    const { apply } = this.parts;
    const steps = apply.record.steps.map((step, place) => (place === index ? { ...step, ...change } : step));
    apply.commit({ type: "progressed", steps, tree });
  }
}

const manifest =
  /^(package\.json|.*[.-]lock(b|file|\.json|\.yaml)?|npm-shrinkwrap\.json|pnpm-workspace\.yaml|\.(npmrc|yarnrc.*|nvmrc|tool-versions|gitmodules|gitignore)|requirements.*\.txt|pyproject\.toml|setup\.(py|cfg)|Pipfile|environment\.ya?ml|Gemfile|.*\.(gemspec|csproj|gradle(\.kts)?|prisma|proto|patch)|go\.(mod|sum|work)|Cargo\.toml|pom\.xml|composer\.json|mix\.exs|pubspec\.yaml|Podfile|Package\.(swift|resolved)|(GNU)?[Mm]akefile|CMakeLists\.txt|flake\.nix)$/;

/** Returns whether set-up is likely to read a file: it lists dependencies, or the command names it or its folder. */
function feedsSetup(path: string, command = ""): boolean {
  const words = command.split(/[\s;&|<>()'"=]+/).map((word) => normalize(word).replace(/\/$/, ""));
  return manifest.test(basename(path)) || coveredBy(words)(path);
}
