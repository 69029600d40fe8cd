import type { WorkflowSource } from "../../api/params.ts";
import { withoutThinkingSuffix } from "../../api/thinking.ts";
import { LanesError } from "../../base/errors.ts";
import type { Json } from "../../base/json.ts";
import { type Catalog, mayBringModels } from "../../config/agents/catalog.ts";
import type { LaunchableAgent } from "../../config/agents/definition.ts";
import { type PiRunOptions, resolveModel, unpricedModelMessage } from "../../config/models.ts";
import type { Settings } from "../../config/settings.ts";
import type { RunEnvironment } from "../children/environment.ts";
import type { AgentDriver } from "../ports/agent-driver.ts";
import type { Run } from "../state/run.ts";
import type { RunSpec } from "../storage/schemas/plans.ts";

// By default pi takes any model that it has credentials for. So a run's models are chosen before pi starts.

/** Returns the model for children that name none, without any thinking suffix. */
export function inheritedModel(spec: Pick<RunSpec, "parentContext" | "defaultModel">): string | undefined {
  return spec.parentContext?.model ?? (spec.defaultModel && withoutThinkingSuffix(spec.defaultModel));
}

/** Returns whether the script launches children, and neither the script, its args nor any agent could name a model. */
export function namesNoModel(
  { source: { script }, args }: { source: WorkflowSource; args: Record<string, Json> },
  catalog: Catalog,
): boolean {
  const mentionsModel = /model|resume/i.test(script + JSON.stringify(args));
  return (
    /\bruns\.(run|all|lanes)\b/.test(script) &&
    !mentionsModel &&
    !catalog.summaries().some(({ model }) => model)
  );
}

interface ModelNeeds {
  /** The default model, where it is already decided. */
  known?: string;
  /** The models that the run's launches name. */
  named: string[];
  /** Whether some child may use the default model, and whether one is sure to. */
  mayUseDefault: boolean;
  usesDefault: boolean;
  needsPrices: boolean;
}

/** Checks a new run's models. Asks pi only for what the settings do not say, because each query takes almost a second. */
export async function checkModels(
  driver: AgentDriver,
  setting: PiRunOptions,
  { known, named, mayUseDefault, usesDefault, needsPrices }: ModelNeeds,
): Promise<{ defaultModel?: string; listed?: string[] }> {
  const [listed, facts] = await Promise.all([
    named.length > 0 ? driver.listModels(setting) : undefined,
    needsPrices || (mayUseDefault && !known)
      ? driver.askAboutModels(setting, [...named, ...(known ? [known] : [])])
      : undefined,
  ]);
  for (const model of named) resolveModel(model, listed ?? []);

  const defaultModel = known ?? facts?.defaultModel;
  const used = usesDefault && defaultModel ? [...named, defaultModel] : named;
  const unpriced = needsPrices && used.find((model) => facts?.unpriced.includes(model));
  if (unpriced) throw new LanesError("unpriced_model", unpricedModelMessage(unpriced));
  return { defaultModel, listed };
}

export class ModelChooser {
  /** The models that pi offers. They are listed when a child first names a model. */
  listed: string[] | undefined;
  private readonly driver: AgentDriver;
  private readonly run: Run;
  private readonly environment: RunEnvironment;
  private readonly isTrusted: () => Promise<boolean>;

  constructor(driver: AgentDriver, run: Run, environment: RunEnvironment, isTrusted: () => Promise<boolean>) {
    this.driver = driver;
    this.run = run;
    this.environment = environment;
    this.isTrusted = isTrusted;
  }

  /** Returns a child's model. `thinking` is the default model's level, which the agent's own level overrides. */
  async choose(
    named: string | undefined,
    agent: LaunchableAgent,
    settings: Settings,
  ): Promise<{ model?: string; provider?: string; thinking?: string }> {
    const { pi, cwd, parentContext, defaultModel = settings.defaultModel } = this.run.state.spec;
    if (!named) {
      const model = inheritedModel({ parentContext, defaultModel });
      const thinking = parentContext?.model
        ? undefined
        : defaultModel?.slice(`${model}:`.length) || undefined;
      return { model, provider: model?.split("/")[0], thinking };
    }

    const env = await this.environment.get();
    // A borrowed environment may just lack the API key. The child then pauses, which is better than failing the run.
    if (mayBringModels(agent) || this.environment.isBorrowed) return { model: named };

    this.listed ??= await this.driver.listModels({ pi, cwd, env, trusted: await this.isTrusted() });
    const model = resolveModel(named, this.listed, agent.provider);
    return {
      model,
      provider: this.listed.includes(withoutThinkingSuffix(model)) ? model.split("/")[0] : undefined,
    };
  }
}
