import { createRequire } from "node:module";
import { isContextOverflow, isRetryableAssistantError } from "@earendil-works/pi-ai";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type * as Inside from "./index.ts";

// An extension can import pi's libraries only if pi compiles it, which would take over a second for the whole bridge.
// So pi compiles only this file, and Node loads the rest.

export default function activate(pi: ExtensionAPI): void {
  const inside: typeof Inside = createRequire(import.meta.url)("./inside-pi.cjs");
  inside.activateBridge(pi, { isContextOverflow, isRetryableAssistantError });
}
