import { createRequire } from "node:module";
import { isContextOverflow, isRetryableAssistantError } from "@earendil-works/pi-ai";
import * as sdk from "@earendil-works/pi-coding-agent";
import type * as Inside from "./index.ts";

/** Makes a pi a pool or a spare, or has it answer a question about its models. It never returns, so that pi gets no further with a session of its own. */
export default function activate(): Promise<never> {
  const inside: typeof Inside = createRequire(import.meta.url)("./inside-pi.cjs");
  return inside.warmUp(sdk, { isContextOverflow, isRetryableAssistantError });
}
