import { writeSync } from "node:fs";
import type { ModelFacts, ModelQuery } from "../../api/bridge.ts";
import { hasPrices } from "../../config/models.ts";
import type { Sdk } from "./services.ts";
import { chooseModel } from "./session.ts";

/** Prints the default model and the models without prices as the last line of standard output, and exits. */
export async function answerModelQuery(sdk: Sdk, { trusted, models }: ModelQuery): Promise<never> {
  const cwd = process.cwd();
  const settingsManager = sdk.SettingsManager.create(cwd, sdk.getAgentDir(), { projectTrusted: trusted });
  const services = await sdk.createAgentSessionServices({ cwd, settingsManager });

  // The session is never bound to its extensions, so none of them starts anything.
  const sessionManager = sdk.SessionManager.inMemory();
  const choice = await chooseModel(sdk, {}, services, sessionManager);
  const { model } = (await sdk.createAgentSessionFromServices({ services, sessionManager, ...choice }))
    .session;

  const suffix = choice.thinkingLevel ? `:${choice.thinkingLevel}` : "";
  const defaultModel =
    model && model.provider !== "unknown" ? `${model.provider}/${model.id}${suffix}` : undefined;
  const unpriced = [...models, ...(defaultModel ? [defaultModel] : [])].filter((cliModel) => {
    const found = sdk.resolveCliModel({ cliModel, modelRuntime: services.modelRuntime }).model;
    return found && !hasPrices(found);
  });

  writeSync(1, `\n${JSON.stringify({ defaultModel, unpriced } satisfies ModelFacts)}\n`);
  await services.modelRuntime.settleCredentialWrites();
  process.exit(0);
}
