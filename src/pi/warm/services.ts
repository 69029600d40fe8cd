import { AsyncResource } from "node:async_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import type * as Pi from "@earendil-works/pi-coding-agent";
import PQueue from "p-queue";

/** Of the person's own pi. */
export type Sdk = typeof Pi;

const bridgeName = "pi-lanes";

/** Making pi's catalogue of models is most of the cost of a session. Those with no extension that could change it share one. */
const catalogues = new Map<string, Pi.ModelRuntime>();
/** After this, an edit to `models.json` is seen. */
const catalogueMs = 60_000;

const turns = new PQueue({ concurrency: 1 });
/** An extension that never finishes loading holds the others up for no longer. */
const turnMs = 3000;

/** A session's settings, extensions, skills and models. */
export async function loadServices(
  sdk: Sdk,
  args: Pi.Args,
  cwd: string,
  bridge: Pi.ExtensionFactory,
): Promise<Pi.AgentSessionServices> {
  const agentDir = sdk.getAgentDir();
  // Left to itself, the SDK trusts every project.
  const projectTrusted = args.projectTrustOverride === true;
  const place = {
    cwd,
    agentDir,
    settingsManager: sdk.SettingsManager.create(cwd, agentDir, { projectTrusted }),
  };
  const resourceLoaderOptions = resourcesOf(sdk, args, bridge);

  const hasOwnFiles = projectTrusted && sdk.hasTrustRequiringProjectResources(cwd);
  const key = JSON.stringify([hasOwnFiles && cwd, args.extensions, args.noExtensions]);

  const sharing = async (modelRuntime: Pi.ModelRuntime): Promise<Pi.AgentSessionServices> => {
    const resourceLoader = new sdk.DefaultResourceLoader({ ...resourceLoaderOptions, ...place });
    await resourceLoader.reload();
    return { ...place, modelRuntime, resourceLoader, diagnostics: [] };
  };
  const alone = async (): Promise<Pi.AgentSessionServices> => {
    await forgetExtensions(sdk);
    const modelRuntimeSignal = AbortSignal.timeout(15_000);
    const services = await sdk.createAgentSessionServices({
      ...place,
      resourceLoaderOptions,
      modelRuntimeSignal,
    });

    // Settings that could not be read may name extensions that were not loaded.
    const hasSettings = place.settingsManager.drainErrors().length === 0;
    if (hasSettings && services.resourceLoader.getExtensions().extensions.every(isKnown)) {
      catalogues.set(key, services.modelRuntime);
      setTimeout(() => catalogues.delete(key), catalogueMs);
    }
    return services;
  };

  // A queue runs its work in the context of whoever went before.
  const { loading } = await turns.add(
    AsyncResource.bind(async () => {
      const catalogue = catalogues.get(key);
      if (catalogue) return { loading: sharing(catalogue) };

      const loading = alone();
      await Promise.race([loading.catch(() => {}), sleep(turnMs)]);
      return { loading };
    }),
  );
  return loading;
}

/** pi's own, the bridge, or an installed copy of the lead's extension, which keeps out. */
function isKnown({ path }: Pi.Extension): boolean {
  return /^builtin:|^<inline:|\/dist\/lead-entry\.mjs$/.test(path);
}

/** pi keeps the extensions of the last folder that it loaded, and two sessions would share their variables. */
async function forgetExtensions(sdk: Sdk): Promise<void> {
  const nothing = {
    noExtensions: true,
    noSkills: true,
    noContextFiles: true,
    noPromptTemplates: true,
    noThemes: true,
  };
  const settingsManager = sdk.SettingsManager.inMemory();
  await new sdk.DefaultResourceLoader({ cwd: "/", agentDir: "/", settingsManager, ...nothing }).reload();
}

function resourcesOf(
  sdk: Sdk,
  args: Pi.Args,
  bridge: Pi.ExtensionFactory,
): Pi.CreateAgentSessionServicesOptions["resourceLoaderOptions"] {
  const builtIn = Object.entries({
    codemode: sdk.createCodemodeExtension(),
    "tool-search": sdk.createToolSearchExtension(),
    mcp: sdk.createMcpExtension(),
  }).map(([name, factory]) => ({ name, factory, builtin: true, replaceable: true }));
  const rank = ({ path }: Pi.Extension): number => (path === `<inline:${bridgeName}>` ? 0 : 1);

  return {
    additionalExtensionPaths: args.extensions,
    additionalSkillPaths: args.skills,
    noExtensions: args.noExtensions,
    noSkills: args.noSkills,
    noContextFiles: args.noContextFiles,
    noThemes: true,
    extensionFactories: [...builtIn, { name: bridgeName, factory: bridge }],
    // The bridge hears each event first, as it does from the command line.
    extensionsOverride: (loaded) => ({
      ...loaded,
      extensions: loaded.extensions.toSorted((a, b) => rank(a) - rank(b)),
    }),
  };
}
