import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionAPI, ProviderConfig } from "@earendil-works/pi-coding-agent";
import { provider, providerConfig, serveModel } from "./server.ts";
import { twoFeatures } from "./two-features.ts";

/** Slow enough to watch. */
const thinkingMs = 1500;

/** A pi extension that serves the demo's stand-in from within each pi, so that no server is left to stop. */
export default async function activate(pi: ExtensionAPI): Promise<void> {
  const { baseUrl, close } = await serveModel((request) => sleep(thinkingMs, twoFeatures(request)));

  pi.registerProvider(provider, providerConfig(baseUrl) as ProviderConfig);
  pi.on("session_shutdown", close);
}
