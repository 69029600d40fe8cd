import { createRequire } from "node:module";
import { isContextOverflow, isRetryableAssistantError } from "@earendil-works/pi-ai";
import * as sdk from "@earendil-works/pi-coding-agent";
import type * as Inside from "./index.ts";

/** Turns pi into a pool or a spare, or answers a model query. Never returns, so that pi starts no session itself. */
export default function activate(): Promise<never> {
  const inside: typeof Inside = createRequire(import.meta.url)("./inside-pi.cjs");
  return inside.warmUp(sdk, { isContextOverflow, isRetryableAssistantError });
}
