import { realpath, stat } from "node:fs/promises";
import { join, relative, resolve } from "node:path";
import type { ChildParams } from "../../api/params.ts";
import { ifMissing, LanesError } from "../../base/errors.ts";
import { Catalog } from "../../config/agents/catalog.ts";
import { namedModel } from "../../config/models.ts";
import { modelLimitsFor } from "../../config/pi-subagents/settings.ts";
import { readSettings, type Scope, type Settings, scopeOf } from "../../config/settings.ts";
import { needsTrust, trustWithin, untrustedNotice } from "../../config/trust.ts";
import { enclosingCheckout, isWithin } from "../../platform/project.ts";
import { chooseBackend, chooseTerminal } from "../children/choose-backend.ts";
import type { RunEnvironment } from "../children/environment.ts";
import { modelOf } from "../domain/child-abilities.ts";
import { requireCheckout } from "../git/base.ts";
import { checkIsNotExpired } from "../handoffs/review.ts";
import type { LaunchCall, RequestedChild } from "../ports/script-engine.ts";
import { addressOf, type Run, type RunChild } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import type { ChildPlan } from "../storage/schemas/plans.ts";
import { checkAuthority, checkRoom } from "./authority.ts";
import { checkOutputsDiffer, type OutputClaim, outputOf, resolveOptions } from "./child-options.ts";
import { earlierStages, newChildId, resumedChild, unusedKey } from "./lineage.ts";
import { inheritedModel, ModelChooser } from "./model-choice.ts";
import { cannotLaunch, checkIsolation, identityOf, type Parsed, parseParams } from "./params.ts";
import { type ChildPlace, type NewChild, Placement } from "./placement.ts";
import { reusedPlan } from "./reuse.ts";
import { continuedTask, forkedTask } from "./task-prompts.ts";
import { isAdoptable, takingOver, unfinishedWork } from "./unfinished-work.ts";

/** What the children of one group are checked against. */
interface Group {
  settings: Settings;
  catalog: Catalog;
  placement: Placement;
}

/** The part of a plan that depends on whether the child is new or continues another. */
type PlanDetails = Omit<ChildPlan, "key" | "id" | "fingerprint" | "backend">;

/** Turns a script's call into plans for its children, or refuses the whole call. It starts nothing. */
export class ChildPlanner {
  readonly models: ModelChooser;
  private readonly services: Services;
  private readonly run: Run;

  constructor(services: Services, run: Run, environment: RunEnvironment) {
    this.services = services;
    this.run = run;
    this.models = new ModelChooser(services.agent, run, environment, () =>
      this.checkTrust(run.state.spec.cwd),
    );
  }

  async plan({ children, later = [] }: LaunchCall): Promise<ChildPlan[]> {
    const { services, run, scope } = this;
    checkRoom(run, children.length + later.length);

    const settings = await readSettings(scope);
    const catalog = await Catalog.load(services.runtime, scope, settings);
    const group = { settings, catalog, placement: new Placement(services.project, run, settings) };

    const plans: ChildPlan[] = [];
    try {
      for (const child of children) plans.push(await this.planChild(child, group));
      checkOutputsDiffer(run, [...plans, ...(await this.checkLater(later, plans, group))]);

      // Another run in the family may have launched children meanwhile.
      checkRoom(run, plans.length);
      return plans;
    } catch (error) {
      await group.placement.abandon();
      throw error;
    }
  }

  private async planChild(requested: RequestedChild, group: Group): Promise<ChildPlan> {
    const { run } = this;
    const { agent: driver } = this.services;
    const { key, stage } = requested;
    const parsed = parseParams(requested, run.state.spec.defaults);
    const { params } = parsed;

    const resumed = params.resume && resumedChild(run, key, params.resume, stage);
    const agent = resumed ? undefined : group.catalog.resolve(params.agent as string);
    const identity = identityOf(parsed, resumed ? resumed.child : earlierStages(run, stage)[0], agent);

    const superseded = run.state.byScriptKey.get(key);
    if (superseded) await run.until(() => superseded.phase.state === "settled", this.services.closing);
    if (superseded && (await isAdoptable(driver, run, superseded, identity))) return superseded.plan;

    const reused = !superseded && (await reusedPlan(driver, run, requested, identity));
    if (reused) {
      // A child that continues the reused one inherits these timeouts.
      const { timeoutMs = reused.timeoutMs, toolTimeoutMs = reused.toolTimeoutMs } = params;
      return { ...reused, timeoutMs, toolTimeoutMs };
    }

    const child = { key: unusedKey(run, key), id: newChildId(run), stage };
    const unfinished = superseded ? undefined : await unfinishedWork(driver, run, requested, identity);
    const own = resumed
      ? await this.continuing(child, parsed, resumed, group)
      : await (unfinished ? this.planInCheckout(child.key, params, group) : this.fresh(child, parsed, group));
    const details = unfinished
      ? takingOver(own, unfinished, group.placement.takingOver(child, unfinished.origin))
      : own;
    checkAuthority(run.state.spec, { hasGate: details.gate !== undefined });
    for (const name of parsed.ignored)
      run.note(`The param "${name}" has no effect${resumed ? " on a resumed child" : " here"}.`);

    const choose = details.interactive ? chooseTerminal : chooseBackend;
    return {
      ...child,
      ...details,
      task: details.task.replaceAll("{chain_dir}", () => run.state.spec.cwd),
      scriptKey: superseded && key,
      fingerprint: identity.fingerprint,
      agentDigest: identity.agent?.digest,
      label: params.label,
      lane: params.lane,
      backend: await choose(this.services, params.backend, run.state.spec.callerPane),
    };
  }

  private async fresh(child: NewChild, parsed: Parsed, group: Group): Promise<PlanDetails> {
    const details = await this.planInCheckout(child.key, parsed.params, group);
    const place = await this.place(child, details.cwd, parsed, group);
    const forked = details.isFork && this.run.state.spec.parentContext?.conversation;
    const task = forked ? forkedTask(details.task, forked.cwd, place) : details.task;
    return { ...details, ...place, task };
  }

  /** Plans a new child as if it worked in the checkout. */
  private async planInCheckout(
    key: string,
    params: ChildParams,
    { catalog, settings }: Group,
  ): Promise<PlanDetails> {
    const agent = catalog.resolve(params.agent as string);
    const { spec } = this.run.state;
    const { context = "profile" } = params;
    checkAuthority(spec, { agent: agent.profile.name, context });

    const named = namedModel(params.model, agent.model);
    const { thinking, ...model } = await this.models.choose(named, agent, settings);

    const cwd = await this.resolveCwd(key, params.cwd);
    return {
      ...(await resolveOptions(key, params, agent.options)),
      task: params.task,
      agent: { ...agent.profile, thinking: params.thinking ?? agent.profile.thinking ?? thinking },
      ...model,
      isFork:
        spec.parentContext?.conversation && (context === "profile" ? agent.prefersFork : context === "fork"),
      modelLimits: modelLimitsFor(settings.subagents, agent.profile.name, {
        isInherited: !named,
        isAskedFor: Boolean(params.model),
      }),
      cwd,
      trusted: await this.checkTrust(cwd),
      reads: params.reads ?? agent.reads,
      output: outputOf(this.run, key, params, agent),
    };
  }

  private async place(
    child: NewChild,
    cwd: string,
    { params, own, ignored }: Parsed,
    { placement }: Group,
  ): Promise<ChildPlace> {
    const { run } = this;
    const earlier = earlierStages(run, child.stage).find((stage) => run.handoffOf(stage));
    const handoff = earlier && run.handoffOf(earlier);

    if (!earlier || !handoff || own.worktree === false) {
      checkIsolation(child.key, { ...own, worktree: params.worktree });
      return params.worktree ? placement.isolated(child, cwd, params) : { cwd };
    }

    const { source } = handoff.worktree;
    if (placement.homeOf(requireCheckout(cwd)) !== source) {
      const reason = `its lane's worktree is of ${source}, and its cwd is outside that checkout.`;
      throw cannotLaunch(child.key, `${reason} Give it "worktree: false", or a lane of its own.`);
    }
    if (own.baseRef) ignored.push("baseRef");
    return placement.following(child, { run, child: earlier }, handoff, relative(requireCheckout(cwd), cwd));
  }

  private async continuing(
    child: NewChild,
    { params, own, ignored }: Parsed,
    resumed: RunChild,
    { placement, settings }: Group,
  ): Promise<PlanDetails> {
    const origin = resumed.run.origin(resumed.child.plan.key);
    const { plan, reported } = origin.child;
    const handoff = origin.run.handoffOf(origin.child);
    // The options of this run's own children already include the run's defaults.
    const asked = resumed.run === this.run ? own : params;

    if (handoff) checkIsNotExpired(handoff);
    else if (asked.worktree) {
      throw new LanesError(
        "invalid_params",
        `Cannot launch "${child.key}" in a worktree: it continues "${plan.key}", which has none. Give the earlier child a worktree, or give this child "worktree: false".`,
      );
    }
    ignored.push(
      ...(["model", "thinking", "cwd", "baseRef", "snapshot"] as const).filter((name) => own[name]),
    );

    const place = handoff
      ? placement.following(child, resumed, handoff, relative(handoff.worktree.path, plan.cwd))
      : { cwd: plan.cwd };
    // The child must never overwrite the report of the child that it continues.
    const ownFile = { output: plan.output && true, ...asked };
    return {
      ...(await resolveOptions(child.key, asked, resumed.child.plan)),
      ...place,
      task: continuedTask(own.task, plan.cwd, place),
      agent: { ...plan.agent, thinking: reported.thinking ?? plan.agent.thinking },
      model: modelOf(origin.child).pattern,
      provider: modelOf(origin.child).provider,
      modelLimits: modelLimitsFor(settings.subagents, plan.agent.name, {
        isInherited: plan.model === inheritedModel(origin.run.state.spec),
        isAskedFor: false,
      }),
      trusted: plan.trusted && (origin.run === this.run || this.run.state.spec.trusted),
      continues: addressOf(origin),
      output: outputOf(this.run, child.key, ownFile, { outputMode: plan.output?.mode }),
    };
  }

  /** Checks a lane's later stages as far as is possible before the first has run. Returns their output files. */
  private async checkLater(
    later: RequestedChild[],
    firsts: ChildPlan[],
    group: Group,
  ): Promise<OutputClaim[]> {
    const { spec } = this.run.state;
    const writers: OutputClaim[] = [];
    const isolated = new Set(
      firsts.filter((plan) => plan.worktree ?? plan.sharedWorktree).map(({ stage }) => stage?.lane),
    );

    for (const requested of later) {
      const { key, stage } = requested;
      const { params, own } = parseParams(requested, spec.defaults);
      if (typeof own.output === "string") writers.push({ key, output: outputOf(this.run, key, own, {}) });
      if (params.resume) {
        await resolveOptions(key, own, { interactive: false });
        continue;
      }

      const { cwd } = await this.planInCheckout(key, params, group);
      if (isolated.has(stage?.lane)) continue;
      checkIsolation(key, { ...own, worktree: params.worktree });
      if (params.worktree) isolated.add(stage?.lane);
      // A retry may reuse the stage, and then does not need a clean checkout.
      if (params.worktree && !spec.retryOf) await group.placement.baseFor(cwd, params);
    }
    return writers;
  }

  private async resolveCwd(key: string, given = "."): Promise<string> {
    const cwd = resolve(this.run.state.spec.cwd, given);
    if ((await stat(cwd).catch(ifMissing))?.isDirectory()) return realpath(cwd);
    throw cannotLaunch(key, `its cwd ${cwd} is not a folder. Check the path.`);
  }

  private async checkTrust(cwd: string): Promise<boolean> {
    const { scope } = this;
    // A run that was started in one of our worktrees has the trust of that worktree's checkout.
    const home = enclosingCheckout(this.run.state.spec.cwd) ?? scope.root;
    const folder = isWithin(home, cwd) ? join(scope.root, relative(home, cwd)) : cwd;

    const trusted = await trustWithin(scope, folder);
    if (!trusted && needsTrust(folder, folder)) this.run.note(untrustedNotice);
    return trusted;
  }

  private get scope(): Scope {
    return scopeOf(this.services.project, this.run.state.spec);
  }
}
