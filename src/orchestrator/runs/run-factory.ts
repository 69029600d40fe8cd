import { randomInt } from "node:crypto";
import type { RetryRequest, StartRequest } from "../../api/methods.ts";
import type { BackendName, SpendingLimits } from "../../api/params.ts";
import { hasCode, LanesError } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { limits } from "../../base/limits.ts";
import { oneLine } from "../../base/text.ts";
import { Catalog, mayBringModels } from "../../config/agents/catalog.ts";
import { namedModel } from "../../config/models.ts";
import { readSettings, type Settings } from "../../config/settings.ts";
import { trustWithin } from "../../config/trust.ts";
import { checkScript } from "../../config/workflows/script.ts";
import { asksForPlainWorktree } from "../../config/workflows/worktree-need.ts";
import { portableEnvironment } from "../../platform/environment.ts";
import { enclosingCheckout, resolveRealPath } from "../../platform/project.ts";
import { currentBranch } from "../children/branch.ts";
import { checkBackendIsReady, chooseBackend } from "../children/choose-backend.ts";
import { dirtyCheckout, readBranch, uncommittedFiles } from "../git/base.ts";
import { Git } from "../git/git.ts";
import { authorityOf, checkAuthority, checkReach, checkRoom, parentOf } from "../planning/authority.ts";
import { hasCheckoutChanged } from "../planning/checkout-state.ts";
import { isPackaged, namedWork } from "../planning/library.ts";
import { checkModels, namesNoModel } from "../planning/model-choice.ts";
import { checkIsolation, parseParams } from "../planning/params.ts";
import { decideScope } from "../planning/scope.ts";
import { spawnSubArgs } from "../planning/task-prompts.ts";
import { checkBudget } from "../state/budget.ts";
import { findMission } from "../state/missions.ts";
import { addressOf, type Run, type RunChild } from "../state/run.ts";
import type { Runs } from "../state/runs.ts";
import type { Services } from "../state/services.ts";
import { checkWithinUserLimits, hasReached, needsPrices } from "../state/spending.ts";
import type { RunSpec } from "../storage/schemas/plans.ts";
import type { Job } from "./job.ts";
import { checkIsRetryable, retryJob } from "./retry.ts";
import type { RunControllers } from "./run-controllers.ts";

/** A direct child is a workflow of one step. */
const directScript = 'return (await runs.run("main", args)).output;';

function directJob(request: Omit<Job, "source">, name: string, args: Job["args"]): Job {
  const { params } = parseParams({ key: "main", params: args }, request.options.defaults ?? {});
  const { agent, model, context, gate } = params;
  checkIsolation("main", params);

  const launches = [{ agent, model, context, hasGate: Boolean(gate) }];
  return { ...request, source: { name, script: directScript }, args, launches };
}

/** Creates runs. It first checks all that it can, so that a run which cannot work is never recorded. */
export class RunFactory {
  private readonly services: Services;
  private readonly runs: Runs;
  private readonly controllers: RunControllers;

  constructor(services: Services, runs: Runs, controllers: RunControllers) {
    this.services = services;
    this.runs = runs;
    this.controllers = controllers;
  }

  async start(request: StartRequest): Promise<Run> {
    return this.begin(await this.resolveJob(request));
  }

  async resolveJob({ work, ...request }: StartRequest): Promise<Job> {
    switch (work.type) {
      case "script":
        return { ...request, source: work.source };
      case "named":
      case "template": {
        const { scope } = await decideScope(this.services.project, this.runs, request);
        const named = await namedWork(this.services, scope, work);
        return { ...request, ...named, args: { ...request.args, ...named.args } };
      }
      case "agent": {
        const { agent, task } = work;
        return directJob(request, agent, { label: oneLine(task, 48), ...request.args, agent, task });
      }
      case "spawnSub": {
        const args = spawnSubArgs(work.question, work.context);
        return directJob({ ...request, isSpawnSub: true }, "spawn_sub", args);
      }
    }
  }

  async retry(request: RetryRequest): Promise<Run> {
    if (this.runs.has(request.id)) return this.runs.get(request.id);
    return this.begin(await retryJob(this.services, this.runs, request));
  }

  async begin(job: Job): Promise<Run> {
    const { id, env, delegator, isBorrowed } = job;
    if (this.runs.has(id)) return this.runs.get(id);
    const { spec: checked, settings, backend, models, notices } = await this.check(job);
    const spec = { ...checked, checkout: await examineCheckout(job, checked.cwd, settings) };

    // The parent may have been stopped during the checks, or another retry may have begun.
    const parent = parentOf(this.runs, delegator);
    if (job.earlier && !this.runs.has(id)) checkIsRetryable(job.earlier);
    // A pool can start at the same time as the script. A spare would not help the first child.
    if (!parent) this.services.executor.warmUp(backend, { pi: spec.pi, env: portableEnvironment(env) }, 0);

    const run = this.runs.has(id) ? this.runs.get(id) : this.runs.create(id, spec, notices);
    const controller = this.controllers.of(run);
    if (!parent) this.controllers.offerEnvironment(run, env, isBorrowed ? "child" : "starter");
    if (controller) controller.planner.models.listed = models;
    return run;
  }

  /** Checks a job and builds its spec. Changes nothing. */
  async check(job: Job): Promise<{
    spec: RunSpec;
    settings: Settings;
    backend: BackendName;
    models?: string[];
    notices: string[];
  }> {
    const { env, source, args, options, earlier, delegator } = job;
    const { runtime, agent: driver } = this.services;
    const launches = job.launches ?? checkScript(source).launches;
    const parent = parentOf(this.runs, delegator);
    const pi = parent?.run.state.spec.pi ?? (await driver.findProgram(env));
    if (!delegator) await driver.checkProgram(pi, env);
    const mission = this.resolveMission(job, parent);

    const { scope, cwd, notices } = await decideScope(this.services.project, this.runs, job);
    const { agentDirectory, nested, trusted } = scope;
    const parentContext = delegator?.parentContext ?? earlier?.state.spec.parentContext;
    const settings = await readSettings({ ...scope, parentContext });
    const catalog = await Catalog.load(runtime, scope, settings);
    const defaults = { backend: parent?.child.plan.backend ?? settings.backend, ...options.defaults };

    const authority = authorityOf(job, parent, settings);
    const allowed = { authority, parentContext };
    if (parent) checkRoom(parent.run, 1);
    if (parent) checkBudget(parent.run);
    checkAuthority(allowed, { context: defaults.context, hasGate: defaults.gate !== undefined });

    const wanted = launches.map((launch) => {
      const agent = launch.agent === undefined ? undefined : catalog.resolve(launch.agent);
      checkAuthority(allowed, { ...launch, agent: agent?.profile.name });
      return {
        model: namedModel(launch.model, defaults.model, agent?.model),
        isListed: !agent || !mayBringModels(agent),
        isOpen: launch.hasComputedModel,
      };
    });
    const callerPane = parent ? parent.run.state.spec.callerPane : job.callerPane;
    const backend = await chooseBackend(this.services, defaults.backend, callerPane);
    checkBackendIsReady(this.services, backend);

    const bounds = boundsFor(job, settings, parent);
    // If pi has no model at all, the first child reports that.
    const [{ defaultModel, listed: models }, branch, isChanged] = await Promise.all([
      checkModels(
        driver,
        { pi, cwd, env, trusted: await trustWithin(scope, cwd) },
        {
          known: parentContext?.model ?? job.defaultModel ?? settings.defaultModel,
          named: wanted.flatMap(({ model, isListed }) => (model && isListed ? model : [])),
          mayUseDefault: namedModel(defaults.model) === undefined,
          usesDefault:
            wanted.some(({ model, isOpen }) => !model && !isOpen) ||
            (!namedModel(defaults.model) && namesNoModel(job, catalog)),
          needsPrices: needsPrices(bounds.userLimits),
        },
      ),
      currentBranch(cwd),
      earlier && hasCheckoutChanged(earlier, [source.path, earlier.state.spec.scriptPath]),
    ]);

    const spec = {
      name: source.name,
      script: source.script,
      scriptPath: source.path,
      template: job.template,
      args,
      cwd,
      defaults,
      concurrency: options.concurrency ?? settings.concurrency ?? limits.defaultConcurrency,
      maxChildren: options.maxChildren ?? settings.maxChildren ?? limits.defaultMaxChildren,
      timeoutMs: options.timeoutMs,
      usageBudget: options.usageBudget,
      ...bounds,
      defaultModel,
      environmentNames: [
        ...new Set([...((job.isBorrowed && job.environmentNames) || []), ...Object.keys(env)]),
      ],
      branch,
      mission,
      isPackaged: job.wasPackaged || (await isPackaged(this.services, source)),
      trusted,
      nested,
      pi,
      agentDirectory,
      seed: randomInt(2 ** 47),
      retryOf: earlier?.id,
      isFresh: job.fresh,
      hasCheckoutChanged: isChanged,
      lead: delegator && "lead" in delegator.is ? delegator.is.lead : undefined,
      callerPane,
      scheduleId: job.scheduleId,
      parent: parent && addressOf(parent),
      parentContext,
      authority,
      attentionAfterMs: settings.attentionAfterMs,
      // A run with only one child needs no spare.
      spares: source.script === directScript ? 0 : (settings.spares ?? limits.defaultSpares),
      isSpawnSub: job.isSpawnSub,
    };
    return { spec, settings, backend, models, notices: [...notices, ...(job.notices ?? [])] };
  }

  private resolveMission(
    { source, args, options: { mission, missionId } }: Job,
    parent?: RunChild,
  ): RunSpec["mission"] {
    if (missionId !== undefined && mission !== undefined)
      throw new LanesError("usage", "A run joins a mission, starts one or has none. Choose only one.");
    if (mission === false) return undefined;

    const name = source.script === directScript ? `${source.name}: ${args.label}` : source.name;
    if (!missionId) return { id: newId(), title: mission?.title ?? name };

    const { id, title, runs } = findMission(this.runs, missionId);
    const members = runs.map((run) => this.runs.get(run));
    checkReach(parent, members);
    return { id, title };
  }
}

/**
 * Returns the state of the checkout at the start of a run that may need worktrees. Throws `dirty_checkout` if the run's
 * first worktree would be refused, so that the user pays for no work before that refusal.
 */
async function examineCheckout(
  { source, args, env, options, earlier }: Job,
  cwd: string,
  settings: Settings,
): Promise<RunSpec["checkout"]> {
  const { worktree, baseRef = settings.worktree?.baseRef, snapshot } = options.defaults ?? {};
  const checkout = enclosingCheckout(cwd);
  if (!checkout || !(worktree || /worktree|isolation/.test(source.script + JSON.stringify(args))))
    return undefined;

  const git = new Git({ cwd: checkout, env });
  const script = source.path && resolveRealPath(source.path);
  const found = await Promise.all([
    git.findCommit("HEAD"),
    readBranch(git),
    uncommittedFiles(git, script),
  ]).catch((error: unknown) => {
    // If the run ever needs a worktree, creating it reports the git failure.
    if (!hasCode(error, "git_failed")) throw error;
  });
  const [head, branch, uncommitted = []] = found ?? [];
  if (!head) return undefined;

  // A retry may reuse every worktree that it needs.
  const mayReuse = earlier && [earlier, ...earlier.ancestors()].some(({ state }) => state.handoffs.size > 0);
  const isOpen = !baseRef && !snapshot && !mayReuse;
  if (uncommitted.length > 0 && isOpen && asksForPlainWorktree(source.script, args, worktree ?? false))
    throw dirtyCheckout(uncommitted);
  return { branch, head, wasClean: uncommitted.length === 0 };
}

type Bounds = Pick<
  RunSpec,
  "userLimits" | "leadLimits" | "noProgressLimit" | "providerWaitMs" | "isUnattended"
>;

/** Returns how much a new run may spend and how long it may wait. Throws if a lead asks for more than the user allows. */
function boundsFor(
  { options, delegator, earlier }: Job,
  settings: Settings,
  parent: RunChild | undefined,
): Bounds {
  const isUnattended = options.unattended ?? parent?.run.state.spec.isUnattended;
  const waits = {
    isUnattended,
    noProgressLimit: settings.noProgressLimit,
    providerWaitMs: settings.providerWaitMs ?? (isUnattended ? limits.unattendedProviderWaitMs : undefined),
  };

  const userLimits = firstOf(earlier?.state.userLimits, settings);
  if (!delegator) return { ...waits, userLimits: firstOf(options, userLimits) };

  if (earlier) checkIsNotHeldByUser(earlier);
  checkWithinUserLimits(options, parent?.run.root.state.userLimits ?? userLimits);
  // A nested run counts against the user's limits as a part of the run above it.
  return {
    ...waits,
    userLimits: parent ? { maxCostUsd: 0 } : userLimits,
    leadLimits: firstOf(options, earlier?.state.leadLimits),
  };
}

/** A retry's spending starts at zero, so without this check a lead could retry to escape the user's pause or limit. */
function checkIsNotHeldByUser(earlier: Run): void {
  const { children, userLimits } = earlier.state;
  if ([...children.values()].some(({ wasPausedByUser }) => wasPausedByUser))
    throw new LanesError(
      "not_allowed",
      `The user had paused run ${earlier.id}, so only the user can continue it.`,
    );
  if (hasReached(earlier, userLimits))
    throw new LanesError(
      "limit",
      `Run ${earlier.id} has reached the user's spending limit. Only the user can continue it, so ask them.`,
    );
}

function firstOf(first: SpendingLimits = {}, second: SpendingLimits = {}): SpendingLimits {
  return {
    maxCostUsd: first.maxCostUsd ?? second.maxCostUsd,
    maxTokens: first.maxTokens ?? second.maxTokens,
  };
}
