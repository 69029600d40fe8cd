import type * as Pi from "@earendil-works/pi-coding-agent";

/** Of the person's own pi. */
export type Sdk = typeof Pi;

const bridgeName = "pi-lanes";

/** Making pi's catalogue of models is most of the cost of a session. By the extensions that could add to it. */
const catalogues = new Map<string, Promise<Pi.ModelRuntime | undefined>>();
/** After this, an edit to `models.json` is seen. */
const catalogueMs = 60_000;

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
  const modelRuntime = catalogues.has(key) && (await catalogues.get(key));
  if (modelRuntime) {
    const resourceLoader = new sdk.DefaultResourceLoader({ ...resourceLoaderOptions, ...place });
    await resourceLoader.reload();
    return { ...place, modelRuntime, resourceLoader, diagnostics: [] };
  }

  const modelRuntimeSignal = AbortSignal.timeout(15_000);
  const loading = sdk.createAgentSessionServices({ ...place, resourceLoaderOptions, modelRuntimeSignal });
  if (!catalogues.has(key)) {
    catalogues.set(
      key,
      loading.then(sharedCatalogue, () => undefined),
    );
    setTimeout(() => catalogues.delete(key), catalogueMs);
  }
  return loading;
}

/** A provider or a virtual model that an extension brings belongs to that extension's session. */
function sharedCatalogue({ modelRuntime }: Pi.AgentSessionServices): Pi.ModelRuntime | undefined {
  const hasVirtual = modelRuntime.getModels().some(({ api }) => api === "pi-virtual");
  return hasVirtual || modelRuntime.getRegisteredProviderIds().length > 0 ? undefined : modelRuntime;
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
