import { randomUUID } from "node:crypto";
import { realpath, stat } from "node:fs/promises";
import { join, relative, resolve } from "node:path";
import { checkModel, listModels } from "../../checks/models.ts";
import { resolveUserPath } from "../../protocol/environment.ts";
import { ifMissing, LanesError } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import type { ChildParams } from "../../protocol/params.ts";
import { enclosingCheckout, isWithin } from "../../protocol/project.ts";
import { Catalog, mayBringModels } from "../agents/catalog.ts";
import { readSettings, type Scope, type Settings, scopeOf } from "../agents/settings.ts";
import { needsTrust, trustWithin, untrustedNotice } from "../agents/trust.ts";
import { chooseBackend } from "../backends/choose.ts";
import type { RunEnvironment } from "../children/environment.ts";
import type { Services } from "../services.ts";
import type { ChildPlan, WorktreePlan } from "../store/entries.ts";
import { slugOf, worktreesFolder } from "../store/layout.ts";
import type { Run } from "../store/runs.ts";
import { type Base, checkoutOf, resolveBase } from "../worktrees/base.ts";
import { fingerprintOf, parseParams } from "./params.ts";
import { reusedPlan } from "./reuse.ts";
import type { LaunchCall } from "./sandbox/messages.ts";

/** What the children of one group are checked against. */
interface Group {
  settings: Settings;
  catalog: Catalog;
  /** So that a checkout is examined once, and the whole group starts from one commit. */
  bases: Map<string, Base>;
}

/** Turns a script's call into plans for its children, or refuses it whole. It starts nothing. */
export class Admission {
  /** What pi offered when the run started. A later host asks pi again, if a child names a model. */
  models: string[] | undefined;
  private readonly services: Services;
  private readonly run: Run;
  private readonly environment: RunEnvironment;

  constructor(services: Services, run: Run, environment: RunEnvironment) {
    this.services = services;
    this.run = run;
    this.environment = environment;
  }

  async plan({ children }: LaunchCall): Promise<ChildPlan[]> {
    const { runtime } = this.services;
    const { spec, children: existing } = this.run.state;

    if (existing.size + children.length > spec.maxChildren) {
      throw new LanesError(
        "limit",
        `This would make ${existing.size + children.length} children, and the run's limit is ${spec.maxChildren}. Raise it with --max-children or lanes.maxChildren, up to ${limits.maxChildren}.`,
      );
    }

    const { scope } = this;
    const settings = await readSettings(scope);
    const group = { settings, catalog: await Catalog.load(runtime, scope, settings), bases: new Map() };

    const plans: ChildPlan[] = [];
    for (const { key, params: given } of children) {
      const params = parseParams(key, given, spec.defaults);
      plans.push(
        reusedPlan(this.run, key, fingerprintOf(params)) ?? (await this.planChild(key, params, group)),
      );
    }
    return plans;
  }

  private async planChild(key: string, params: ChildParams, group: Group): Promise<ChildPlan> {
    const agent = group.catalog.resolve(params.agent);
    const model = params.model ?? agent.model;
    if (model && !mayBringModels(agent)) await this.checkModel(model);

    const id = randomUUID();
    const cwd = await this.resolveCwd(key, params.cwd);
    const worktree = params.worktree
      ? await this.planWorktree(slugOf({ key, id }), cwd, params, group)
      : undefined;

    return {
      key,
      id,
      fingerprint: fingerprintOf(params),
      label: params.label,
      task: params.task,
      agent: agent.profile,
      model,
      cwd: worktree ? join(worktree.path, relative(worktree.source, cwd)) : cwd,
      trusted: await this.trustOf(cwd),
      backend: await chooseBackend(params.backend),
      interactive: params.interactive ?? agent.interactive,
      worktree,
    };
  }

  private async checkModel(model: string): Promise<void> {
    const { pi, cwd } = this.run.state.spec;
    const env = await this.environment.get();

    // A borrowed environment may only lack the key. The child then pauses, which is better than failing the run.
    if (this.environment.isBorrowed) return;
    this.models ??= await listModels({ pi, cwd, env, trusted: await this.trustOf(cwd) });
    checkModel(model, this.models);
  }

  private async resolveCwd(key: string, given = "."): Promise<string> {
    const cwd = resolve(this.run.state.spec.cwd, given);
    if ((await stat(cwd).catch(ifMissing))?.isDirectory()) return realpath(cwd);
    throw new LanesError(
      "invalid_params",
      `Cannot launch "${key}": its cwd ${cwd} is not a folder. Check the path.`,
    );
  }

  private async trustOf(cwd: string): Promise<boolean> {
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

  private async planWorktree(
    slug: string,
    cwd: string,
    params: ChildParams,
    group: Group,
  ): Promise<WorktreePlan> {
    const { project } = this.services;
    const source = checkoutOf(cwd);

    const request = JSON.stringify([source, params.baseRef ?? "HEAD", params.snapshot ?? false]);
    const base = group.bases.get(request) ?? (await resolveBase(source, params.baseRef, params.snapshot));
    group.bases.set(request, base);

    const { dir } = group.settings.worktree ?? {};
    const folder = dir ? resolveUserPath(dir, process.env, project.root) : worktreesFolder(project.store);
    if (dir && isWithin(source, folder)) {
      throw new LanesError(
        "invalid_settings",
        `Cannot create a worktree: lanes.worktree.dir is ${folder}, inside the checkout. Name a folder outside it, such as "../worktrees".`,
      );
    }
    return { ...base, path: join(folder, slug), branch: `pi-lanes/${this.run.id}/${slug}` };
  }
}
