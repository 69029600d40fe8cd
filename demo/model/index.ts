import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionAPI, ProviderConfig } from "@earendil-works/pi-coding-agent";
import { provider, providerConfig, serveModel } from "./server.ts";
import { twoFeatures } from "./two-features.ts";

/** Delays each reply, so that the user can watch the demo. */
const thinkingMs = 1500;

/** Serves the demo's scripted model from inside each pi process, so that no separate server has to be stopped. */
export default async function activate(pi: ExtensionAPI): Promise<void> {
  const { baseUrl, close } = await serveModel((request) => sleep(thinkingMs, twoFeatures(request)));

  pi.registerProvider(provider, providerConfig(baseUrl) as ProviderConfig);
  pi.on("session_shutdown", close);
}
