import { randomInt } from "node:crypto";
import { existsSync } from "node:fs";
import { realpath } from "node:fs/promises";
import { listModels, resolveModel } from "../../checks/models.ts";
import { checkPlatform, findPi } from "../../checks/programs.ts";
import { checkScript, type LiteralLaunch } from "../../checks/script.ts";
import type { RetryRequest, StartRequest } from "../../protocol/api.ts";
import { agentDirectory as agentDirectoryOf } from "../../protocol/environment.ts";
import { LanesError } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { newId } from "../../protocol/starting.ts";
import { oneLine } from "../../protocol/wording.ts";
import { Catalog, mayBringModels } from "../agents/catalog.ts";
import { readSettings, type Scope } from "../agents/settings.ts";
import { needsTrust, nestedProject, savedTrust, trustWithin, untrustedNotice } from "../agents/trust.ts";
import { checkBackendIsReady } from "../backends/choose.ts";
import type { Services } from "../services.ts";
import { findMission } from "../store/missions.ts";
import type { RunSpec } from "../store/plans.ts";
import type { Run, Runs } from "../store/runs.ts";
import type { Drivers } from "./drivers.ts";
import { isPackaged, namedWork } from "./library.ts";
import { checkIsolation } from "./params.ts";
import type { NamedWork } from "./templates.ts";

/** A direct child is a workflow of one step. */
const directScript = 'return (await runs.run("main", args)).output;';

interface Job extends Omit<StartRequest, "work">, NamedWork {
  earlier?: Run;
}

type Starting = Pick<StartRequest, "env" | "trust">;

/** Checks all that can be known beforehand, so that a run which cannot work is never recorded. */
export class Starter {
  private readonly services: Services;
  private readonly runs: Runs;
  private readonly drivers: Drivers;

  constructor(services: Services, runs: Runs, drivers: Drivers) {
    this.services = services;
    this.runs = runs;
    this.drivers = drivers;
  }

  async start({ work, ...request }: StartRequest): Promise<Run> {
    switch (work.type) {
      case "script":
        return this.begin({ ...request, source: work.source });
      case "named":
      case "template": {
        const { scope } = await this.decideScope(request);
        const named = await namedWork(this.services, scope, work);
        return this.begin({ ...request, ...named, args: { ...request.args, ...named.args } });
      }
      case "agent": {
        const { agent, task } = work;
        checkIsolation("main", request.options.defaults ?? {});
        return this.begin({
          ...request,
          source: { name: agent, script: directScript },
          args: { agent, task, label: oneLine(task, 48) },
        });
      }
    }
  }

  async retry({ run: id, source, args, options, ...request }: RetryRequest): Promise<Run> {
    const earlier = this.runs.find(id);
    if (!earlier.state.ended)
      throw new LanesError("refused", `Run ${earlier.id} has not ended. Stop it first.`);

    for (const { id, state } of [earlier, ...earlier.ancestors()]) {
      const [resumed] = state.unsettled;
      if (resumed)
        throw new LanesError(
          "refused",
          `"${resumed.plan.key}" of run ${id} is at work. Wait for it, or stop it.`,
        );
    }

    const {
      name,
      script,
      scriptPath,
      cwd,
      defaults,
      concurrency,
      maxChildren,
      timeoutMs,
      usageBudget,
      mission,
    } = earlier.state.spec;
    const isSameMission = options.mission === undefined && options.missionId === undefined;
    return this.begin({
      ...request,
      cwd,
      source: source ?? { name, script, path: scriptPath },
      args: args ?? earlier.state.spec.args,
      ...(!source && (await this.templateAgain(earlier, request))),
      options: {
        concurrency,
        maxChildren,
        timeoutMs,
        usageBudget,
        ...options,
        ...(isSameMission && (mission ? { missionId: mission.id } : { mission: false })),
        defaults: { ...defaults, ...options.defaults },
      },
      earlier,
    });
  }

  /** As its files now stand, since they are all that a person can mend. */
  private async templateAgain({ state }: Run, starter: Starting): Promise<NamedWork | undefined> {
    const { template, cwd } = state.spec;
    if (!template || !existsSync(template.path)) return undefined;

    const { scope } = await this.decideScope({ ...starter, cwd });
    return namedWork(this.services, scope, { type: "template", name: template.path, call: template.call });
  }

  private async begin(job: Job): Promise<Run> {
    const { id, env, source, args, options, earlier } = job;
    const { runtime } = this.services;
    if (this.runs.has(id)) return this.runs.get(id);

    checkPlatform();
    const launches: LiteralLaunch[] =
      source.script === directScript
        ? [{ agent: String(args.agent) }]
        : (job.launches ?? checkScript(source).launches);
    const pi = await findPi(env);
    const mission = this.missionOf(job);

    const { scope, cwd, notices } = await this.decideScope(job);
    const { agentDirectory, nested, trusted } = scope;
    const settings = await readSettings(scope);
    const catalog = await Catalog.load(runtime, scope, settings);
    const defaults = { backend: settings.backend, ...options.defaults };

    const wantedModels = launches.map(({ agent: name, model }) => {
      const agent = name === undefined ? undefined : catalog.resolve(name);
      return agent && mayBringModels(agent) ? undefined : (model ?? defaults.model ?? agent?.model);
    });
    await checkBackendIsReady(this.services, defaults.backend);

    const models = await listModels({ pi, cwd, env, trusted: await trustWithin(scope, cwd) });
    for (const model of wantedModels) if (model && model !== "inherit") resolveModel(model, models);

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
      mission,
      // The copy that a retry's script came from may be that of an earlier version.
      isPackaged:
        (earlier?.state.spec.isPackaged && earlier.state.spec.script === source.script) ||
        (await isPackaged(this.services, source)),
      trusted,
      nested,
      pi,
      agentDirectory,
      seed: randomInt(2 ** 47),
      retryOf: earlier?.id,
    };
    const run = this.runs.has(id)
      ? this.runs.get(id)
      : this.runs.create(id, spec, [...notices, ...(job.notices ?? [])]);

    const driver = this.drivers.of(run);
    driver?.offerEnvironment(env, "starter");
    if (driver) driver.admission.models = models;
    return run;
  }

  private missionOf({ source, args, options: { mission, missionId } }: Job): RunSpec["mission"] {
    if (missionId !== undefined && mission !== undefined)
      throw new LanesError("usage", "A run joins a mission, starts one or has none. Say only one of these.");
    if (mission === false) return undefined;

    const name = source.script === directScript ? `${source.name}: ${args.label}` : source.name;
    const { id, title } = missionId
      ? findMission(this.runs, missionId)
      : { id: newId(), title: mission?.title ?? name };
    return { id, title };
  }

  private async decideScope(
    request: Starting & { cwd: string },
  ): Promise<{ scope: Scope; cwd: string; notices: string[] }> {
    const { root } = this.services.project;
    const { trust } = request;
    const cwd = await realpath(request.cwd);
    const agentDirectory = agentDirectoryOf(request.env);

    const chosen = trust === "approve" || (trust === "deny" ? false : undefined);
    const decided = chosen ?? (await savedTrust(agentDirectory, root));
    const isMissed = !decided && needsTrust(root, cwd);

    if (isMissed && decided === undefined && trust === "ask")
      throw new LanesError(
        "trust_needed",
        `Trust ${root}? Its pi settings, extensions and agents can run code.`,
      );
    return {
      scope: {
        agentDirectory,
        root,
        nested: await nestedProject(agentDirectory, root, cwd),
        trusted: decided ?? false,
      },
      cwd,
      notices: isMissed ? [untrustedNotice] : [],
    };
  }
}
