import type * as Pi from "@earendil-works/pi-coding-agent";
import { loadServices, type Sdk } from "./services.ts";

/**
 * Creates the session that the `pi` program would create for this command line. Loading extensions can take so long
 * that another attempt owns the session file by then, so `isWanted` is checked before anything is written.
 */
export async function openSession(
  sdk: Sdk,
  commandLine: string[],
  bridge: Pi.ExtensionFactory,
  isWanted: () => boolean,
): Promise<Pi.AgentSession> {
  const args = sdk.parseArgs(commandLine);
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
  if (!isWanted()) throw new Error("The session was ended while it was starting.");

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

/** Shuts the session down as pi does on SIGTERM. */
export async function closeSession(session: Pi.AgentSession): Promise<void> {
  // A turn that has yet to begin would not notice the abort.
  session.agent.subscribe(() => session.agent.abort());
  await session.abort();
  await session.extensionRunner.emit({ type: "session_shutdown", reason: "quit" });
}

/** Ends the session as SIGKILL would. A handler that still runs must not write to the next attempt's file. */
export function killSession(session: Pi.AgentSession): void {
  session.dispose();
  session.sessionManager._persist = () => {};
}

/** Chooses the named model, or else one of `enabledModels`. Otherwise the SDK uses the session's or the default model. */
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
