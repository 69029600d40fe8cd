import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { basename, join, normalize } from "node:path";
import type { ApplyStep } from "../../api/handoffs.ts";
import { scopeOf } from "../../config/settings.ts";
import type { Environment } from "../../platform/environment.ts";
import { trainOf } from "../domain/apply-state.ts";
import { Git } from "../git/git.ts";
import { entriesBetween, mergeTrees } from "../git/merge.ts";
import { textOf } from "../git/names.ts";
import { deleteRefs, pin, type RefOwner, worktreeGit } from "../git/repository.ts";
import { checkOutSubmodules } from "../git/submodules.ts";
import { coveredBy, readWorkingTree } from "../git/tree.ts";
import { addWorktree, deleteWorktree } from "../git/worktree-list.ts";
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

export interface TrainParts {
  services: Services;
  runs: Runs;
  apply: Apply;
  env: Environment;
  signal: AbortSignal;
}

type Verdict = Pick<ApplyStep, "state" | "reason">;

/** Tries handoffs in order in a scratch worktree, each on top of those that passed, from where the record says. */
export class Train {
  private readonly parts: TrainParts;
  private readonly source: Git;
  private readonly owner: string;
  private settings: WorktreeSettings = {};
  /** What set-up has made of the scratch worktree. It is absent until this host has set one up. */
  private setupFiles: SetupFiles | undefined;

  constructor(parts: TrainParts) {
    const {
      apply: { record },
      env,
      signal,
    } = parts;
    this.parts = parts;
    this.owner = `${record.id}.check`;
    this.source = new Git({ cwd: record.source, owner: `${record.id}.git`, env, signal });
  }

  async run(): Promise<void> {
    const { services, runs, apply, signal } = this.parts;
    const { id, steps } = apply.record;
    const scope = scopeOf(services.project, runs.get(steps[0]?.run ?? "").state.spec);

    try {
      this.update(0, {});
      await services.executor.endProcesses({ owners: [`${id}.git`] }, services.closing);
      this.settings = await readSetup(this.source, scope, this.plan.commonDirectory);
      await pin(this.source, this.refs, "start", this.plan.tree);

      for (const [index, selection] of selectionsOf(runs, steps).entries())
        if (["waiting", "checking"].includes(steps[index]?.state ?? "")) await this.take(index, selection);
    } finally {
      // A train that was cancelled is cleared by the step that follows.
      if (!signal.aborted) await this.clear();
    }
    apply.commit({ type: "checked" });
  }

  /** Whatever became of the train, nothing of it stays but the output of its checks. */
  async clear(): Promise<void> {
    const {
      services: { closing, executor },
      apply,
    } = this.parts;
    if (!trainOf(apply.record)) return;

    await executor.endProcesses({ owners: [this.owner, `${apply.record.id}.git`] }, closing);
    await deleteWorktree(this.plan);
    // A ref that stays costs a little room, and is no reason to fail the train.
    await deleteRefs(this.source.with({ signal: closing }), this.refs).catch(() => closing.throwIfAborted());
  }

  private get plan(): TrainPlan {
    return trainOf(this.parts.apply.record) as TrainPlan;
  }

  private get refs(): RefOwner {
    return {
      commonDirectory: this.plan.commonDirectory,
      branch: `pi-lanes/train-${this.parts.apply.record.id}`,
    };
  }

  private async take(index: number, selection: Selection): Promise<void> {
    const { tree, conflicts } = await mergeSelection(this.source, this.plan.tree, selection);
    if (conflicts.length > 0)
      return this.update(index, { state: "conflict", conflicts: conflicts.map(textOf) });
    await pin(this.source, this.refs, String(index + 1), tree);

    const wasUnderWay = this.parts.apply.record.steps[index]?.state === "checking";
    let verdict = wasUnderWay ? await this.rejoin(index) : await this.checkWithEarlierSetup(index, tree);
    // A check that a crash took is run again: it can have changed nothing but the scratch worktree.
    while (!verdict) verdict = await this.checkAfresh(index, tree);

    await this.parts.services.executor.endProcesses({ owners: [this.owner] }, this.parts.signal);
    this.update(index, verdict, verdict.state === "passed" ? tree : undefined);
  }

  /** Waits for the commands that an earlier host started. */
  private async rejoin(index: number): Promise<Verdict | undefined> {
    const setup = this.setupFor(index);
    if (!setup || !existsSync(logOf(setup.stem)))
      return this.trusted(await this.runAs("the check", index, this.checkFor(index)));

    const verdict = await this.runAs("the set-up", index, setup);
    return verdict?.state === "passed" ? this.runAs("the check", index, this.checkFor(index)) : verdict;
  }

  /** Resolves to `undefined` if the handoff needs a set-up of its own. */
  private async checkWithEarlierSetup(index: number, tree: string): Promise<Verdict | undefined> {
    const { setupFiles, source, settings } = this;
    if (!setupFiles) return undefined;

    const { before, after } = setupFiles;
    const changed = (await entriesBetween(source, before, tree)).map(({ name }) => textOf(name));
    const merged = await mergeTrees(source, { base: before, ours: after, theirs: tree });
    if (
      merged.conflicts.length > 0 ||
      (this.setupFor(index) && changed.some((path) => feedsSetup(path, settings.setup)))
    )
      return undefined;

    await this.checkOut(merged.tree);
    return this.trusted(await this.runAs("the check", index, this.checkFor(index)));
  }

  /** A failure may come from a set-up that is out of date, so it counts only after a fresh one. */
  private trusted(verdict: Verdict | undefined): Verdict | undefined {
    return verdict?.state === "failed" && this.setupFor(0) ? undefined : verdict;
  }

  /** Set-up only ever runs in a new worktree, since it may not be safe to run twice. */
  private async checkAfresh(index: number, tree: string): Promise<Verdict | undefined> {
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
      const verdict = await this.runAs("the set-up", index, setup);
      if (verdict?.state !== "passed") return verdict;
      after = (await readWorkingTree(worktreeGit(source, plan))).tree;
      await pin(source, this.refs, "setup", after);
    }
    this.setupFiles = { before: tree, after, ignored: [] };
    return this.runAs("the check", index, check);
  }

  /** What an earlier check left goes, but for ignored files, which make the next build quick. */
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
    return {
      text: apply.record.check as string,
      cwd,
      env,
      owner: this.owner,
      stem: this.stemOf(index, "check"),
    };
  }

  private stemOf(index: number, name: string): string {
    const { services, apply } = this.parts;
    return join(applyFolder(services.project.store, apply.record.id), `${index + 1}-${name}`);
  }

  /** Resolves to `undefined` if a crash took the command. */
  private async runAs(name: string, index: number, command: Command): Promise<Verdict | undefined> {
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

/** Whether set-up is likely to read a file: it lists dependencies, or the command names it or its folder. */
function feedsSetup(path: string, command = ""): boolean {
  const words = command.split(/[\s;&|<>()'"=]+/).map((word) => normalize(word).replace(/\/$/, ""));
  return manifest.test(basename(path)) || coveredBy(words)(path);
}
