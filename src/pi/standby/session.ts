import type * as Pi from "@earendil-works/pi-coding-agent";

/** Of the person's own pi. */
export type Sdk = typeof Pi;

const bridgePath = "<inline:pi-lanes>";

interface Opening {
  /** pi's command line. */
  args: string[];
  bridge: Pi.ExtensionFactory;
  /** Loading extensions may take so long that the session file has gone to another attempt. */
  isWanted: () => boolean;
}

/** Makes of a command line the session that the `pi` program would. */
export function openSession(sdk: Sdk, opening: Opening): Promise<Pi.AgentSessionRuntime> {
  const args = sdk.parseArgs(opening.args);
  const sessionManager = sdk.SessionManager.open(args.session as string);

  const create: Pi.CreateAgentSessionRuntimeFactory = async ({ cwd, agentDir }) => {
    const services = await loadServices(sdk, args, { cwd, agentDir, bridge: opening.bridge });
    const errors = [
      ...services.diagnostics.flatMap(({ type, message }) => (type === "error" ? message : [])),
      ...services.resourceLoader
        .getExtensions()
        .errors.map(({ path, error }) => `Failed to load extension "${path}": ${error}`),
    ];
    if (errors.length > 0) throw new Error(errors.join("\n"));

    const choice = await chooseModel(sdk, args, services, sessionManager);
    if (!opening.isWanted()) throw new Error("It was ended as it started.");

    const created = await sdk.createAgentSessionFromServices({
      services,
      sessionManager,
      ...choice,
      tools: args.tools,
      excludeTools: args.excludeTools,
      noTools: args.noTools ? "all" : undefined,
    });
    return { ...created, services, diagnostics: [] };
  };
  return sdk.createAgentSessionRuntime(create, {
    cwd: sessionManager.getCwd(),
    agentDir: sdk.getAgentDir(),
    sessionManager,
  });
}

function loadServices(
  sdk: Sdk,
  args: Pi.Args,
  { cwd, agentDir, bridge }: { cwd: string; agentDir: string; bridge: Pi.ExtensionFactory },
): Promise<Pi.AgentSessionServices> {
  const builtIn = Object.entries({
    codemode: sdk.createCodemodeExtension(),
    "tool-search": sdk.createToolSearchExtension(),
    mcp: sdk.createMcpExtension(),
  }).map(([name, factory]) => ({ name, factory, builtin: true, replaceable: true }));

  return sdk.createAgentSessionServices({
    cwd,
    agentDir,
    // Left to itself, the SDK trusts every project.
    settingsManager: sdk.SettingsManager.create(cwd, agentDir, {
      projectTrusted: args.projectTrustOverride === true,
    }),
    modelRuntimeSignal: AbortSignal.timeout(15_000),
    resourceLoaderOptions: {
      additionalExtensionPaths: args.extensions,
      additionalSkillPaths: args.skills,
      noExtensions: args.noExtensions,
      noSkills: args.noSkills,
      noContextFiles: args.noContextFiles,
      noThemes: true,
      extensionFactories: [...builtIn, { name: "pi-lanes", factory: bridge }],
      // The bridge hears each event first, as it does from the command line.
      extensionsOverride: (loaded) => ({
        ...loaded,
        extensions: loaded.extensions.toSorted(
          (a, b) => Number(b.path === bridgePath) - Number(a.path === bridgePath),
        ),
      }),
    },
  });
}

/** The model that is named, else one of `enabledModels`. With neither, the SDK takes the session's or the default. */
async function chooseModel(
  sdk: Sdk,
  { model: named, thinking }: Pi.Args,
  { modelRuntime, settingsManager }: Pi.AgentSessionServices,
  sessionManager: Pi.SessionManager,
): Promise<Pick<Pi.CreateAgentSessionFromServicesOptions, "model" | "thinkingLevel">> {
  if (named) {
    const { model, thinkingLevel, error } = sdk.resolveCliModel({
      cliModel: named,
      cliThinking: thinking,
      modelRuntime,
    });
    if (error) throw new Error(error);
    return { model, thinkingLevel: thinking ?? thinkingLevel };
  }

  const patterns = settingsManager.getEnabledModels() ?? [];
  if (patterns.length === 0 || sessionManager.buildSessionContext().messages.length > 0)
    return { thinkingLevel: thinking };

  const { scopedModels } = await sdk.resolveModelScopeWithDiagnostics(patterns, modelRuntime);
  const usual = scopedModels.find(
    ({ model }) =>
      model.provider === settingsManager.getDefaultProvider() &&
      model.id === settingsManager.getDefaultModel(),
  );
  const chosen = usual ?? scopedModels[0];
  return { model: chosen?.model, thinkingLevel: thinking ?? chosen?.thinkingLevel };
}
