import type * as Pi from "@earendil-works/pi-coding-agent";
import { loadServices, type Sdk } from "./services.ts";

interface TerminalOpening {
  /** pi's command line. */
  args: string[];
  bridge: Pi.ExtensionFactory;
  /** Loading extensions may take so long that the session file has gone to another attempt. */
  isWanted: () => boolean;
}

/** Makes of a command line the session that the `pi` program would. */
export async function openSession(
  sdk: Sdk,
  { bridge, isWanted, ...opening }: TerminalOpening,
): Promise<Pi.AgentSession> {
  const args = sdk.parseArgs(opening.args);
  const sessionManager = sdk.SessionManager.open(args.session as string);
  const services = await loadServices(sdk, args, sessionManager.getCwd(), bridge);

  const errors = [
    ...services.diagnostics.flatMap(({ type, message }) => (type === "error" ? message : [])),
    ...services.resourceLoader
      .getExtensions()
      .errors.map(({ path, error }) => `Failed to load extension "${path}": ${error}`),
  ];
  if (errors.length > 0) throw new Error(errors.join("\n"));

  const choice = await chooseModel(sdk, args, services, sessionManager);
  if (!isWanted()) throw new Error("It was ended as it started.");

  const { session } = await sdk.createAgentSessionFromServices({
    services,
    sessionManager,
    ...choice,
    tools: args.tools,
    excludeTools: args.excludeTools,
    noTools: args.noTools ? "all" : undefined,
  });
  return session;
}

/** As pi does on SIGTERM. */
export async function closeSession(session: Pi.AgentSession): Promise<void> {
  // A turn that has yet to begin would not notice the abort.
  session.agent.subscribe(() => session.agent.abort());
  await session.abort();
  await session.extensionRunner.emit({ type: "session_shutdown", reason: "quit" });
}

/** As SIGKILL would: a handler that is still at work must not write to a file that the next attempt has. */
export function killSession(session: Pi.AgentSession): void {
  session.dispose();
  session.sessionManager._persist = () => {};
}

/** The model that is named, else one of `enabledModels`. With neither, the SDK takes the session's or the default. */
export async function chooseModel(
  sdk: Sdk,
  { model: named, provider, thinking }: Pick<Pi.Args, "model" | "provider" | "thinking">,
  { modelRuntime, settingsManager }: Pi.AgentSessionServices,
  sessionManager: Pi.SessionManager,
): Promise<Pick<Pi.CreateAgentSessionFromServicesOptions, "model" | "thinkingLevel">> {
  if (named) {
    const { model, thinkingLevel, error } = sdk.resolveCliModel({
      cliProvider: provider,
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
