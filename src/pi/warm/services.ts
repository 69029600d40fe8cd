import { AsyncResource } from "node:async_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import type * as Pi from "@earendil-works/pi-coding-agent";
import PQueue from "p-queue";

/** The SDK of the pi that the user has installed. */
export type Sdk = typeof Pi;

const bridgeName = "pi-lanes";

/** Building the model catalogue is most of a session's cost, so sessions share one unless an extension could change it. */
const catalogues = new Map<string, Pi.ModelRuntime>();
/** A catalogue expires after this time, so that an edit to `models.json` takes effect. */
const catalogueMs = 60_000;

const loadQueue = new PQueue({ concurrency: 1 });
/** An extension that never finishes loading delays other sessions for at most this time. */
const loadTimeoutMs = 3000;

/** Loads a session's settings, extensions, skills and models. */
export async function loadServices(
  sdk: Sdk,
  args: Pi.Args,
  cwd: string,
  bridge: Pi.ExtensionFactory,
): Promise<Pi.AgentSessionServices> {
  const agentDir = sdk.getAgentDir();
  // By default, the SDK trusts every project.
  const projectTrusted = args.projectTrustOverride === true;
  const settingsManager = sdk.SettingsManager.create(cwd, agentDir, { projectTrusted });
  const place = { cwd, agentDir, settingsManager };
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
    const hasSettings = settingsManager.drainErrors().length === 0;
    if (hasSettings && services.resourceLoader.getExtensions().extensions.every(isKnown)) {
      catalogues.set(key, services.modelRuntime);
      setTimeout(() => catalogues.delete(key), catalogueMs);
    }
    return services;
  };

  // Without the binding, the queue would run this task in the async context of the previous session.
  const { loading } = await loadQueue.add(
    AsyncResource.bind(async () => {
      const catalogue = catalogues.get(key);
      if (catalogue) return { loading: sharing(catalogue) };

      const loading = alone();
      await Promise.race([loading.catch(() => {}), sleep(loadTimeoutMs)]);
      return { loading };
    }),
  );
  return loading;
}

/** Returns whether an extension is built into pi, is the bridge, or is the lead's extension, which stays inactive. */
function isKnown({ path }: Pi.Extension): boolean {
  return /^builtin:|^<inline:|\/dist\/lead-entry\.mjs$/.test(path);
}

/** Clears pi's cache of the last folder's extensions. Otherwise two sessions would share their variables. */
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
    // The bridge must receive each event first, as it does when pi loads it from the command line.
    extensionsOverride: (loaded) => ({
      ...loaded,
      extensions: loaded.extensions.toSorted((a, b) => rank(a) - rank(b)),
    }),
  };
}
